"""A stock Hydra application whose job does nothing."""

import hydra


@hydra.main(version_base=None)
def job(config):
    pass


if __name__ == "__main__":
    job()
