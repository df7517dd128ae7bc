"""Running jobs: in this process, in workers or on a cluster, with a cache."""
