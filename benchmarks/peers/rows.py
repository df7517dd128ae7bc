"""The rows of the closing table: our figure beside a peer's."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    work: str
    ours: str
    peer: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def alone(work: str, seconds: float) -> Row:
    return Row(work, duration(seconds))


def faster(work: str, ours: float, peers: dict[str, float], at_least: float | None = None) -> Row:
    """Against the fastest of the peers, which is listed first. Times are in seconds."""
    ratio = min(peers.values()) / ours
    shown = work, duration(ours), _listed(peers), f"{ratio:.2f}× as fast"
    return Row(*shown, f"≥ {at_least:g}×", bool(ratio >= at_least)) if at_least else Row(*shown)


def within(work: str, ours: float, peers: dict[str, float], at_most: float) -> Row:
    ratio = ours / min(peers.values())
    shown = work, duration(ours), _listed(peers), f"{ratio:.2f}× as long"
    return Row(*shown, f"≤ {at_most:g}×", bool(ratio <= at_most))


def markdown(rows: list[Row], judged: bool) -> str:
    lines = ["| Work | Ours | Peer | Ratio | Target | Met |", "|---|--:|---|--:|--:|---|"]
    for row in rows:
        met = (
            "" if row.met is None else ("yes" if row.met else "**no**") if judged else "not judged"
        )
        lines.append(
            f"| {' | '.join([row.work, row.ours, row.peer, row.ratio, row.target, met])} |"
        )
    return "\n".join(lines)


def _listed(peers: dict[str, float]) -> str:
    return "; ".join(f"{name} {duration(peers[name])}" for name in sorted(peers, key=peers.get))
