"""Fubini beside its peers: the same files, in the same run."""

import json
import sys
from collections import defaultdict
from dataclasses import asdict, dataclass
from decimal import Decimal
from pathlib import Path
from statistics import geometric_mean

from benchmarks.solvers import Peer, Run, run_fubini
from benchmarks.tables import number, table

TOLERANCE = Decimal("1e-6")  # relative; looser than Fubini's promise, because peers round their inputs to floats
FLOOR_SECONDS = 1.0  # below this a peer's time is largely overhead
STAGES = ["read", "compile", "integrate", "queries"]


def agree(ours: list[str], theirs: list[str]) -> bool:
    pairs = zip(map(Decimal, ours), map(Decimal, theirs))
    return len(ours) == len(theirs) and all(b.is_finite() and abs(a - b) <= TOLERANCE * abs(a) for a, b in pairs)


@dataclass
class Case:
    name: str
    fubini: Run
    peers: dict[str, Run]

    @property
    def dissenters(self) -> list[str]:
        """The peers whose answers differ from Fubini's."""
        finished = [name for name, run in self.peers.items() if run.status == self.fubini.status == "ok"]
        return [name for name in finished if not agree(self.fubini.answers, self.peers[name].answers)]

    @property
    def confirmed(self) -> bool:
        """Whether some peer gave the same answers."""
        return sum(run.status == self.fubini.status == "ok" for run in self.peers.values()) > len(self.dissenters)

    @property
    def rival(self) -> str | None:
        """The fastest peer that neither failed nor disagreed, if Fubini finished."""
        sound = [name for name, run in self.peers.items() if run.status != "failed" and name not in self.dissenters]
        return min(sound, key=lambda name: self.peers[name].seconds) if sound and self.fubini.status == "ok" else None

    @property
    def best(self) -> Run:
        return self.peers[self.rival or ""]

    @property
    def ratio(self) -> float:
        return self.best.seconds / self.fubini.seconds


def run_cases(files: dict[str, Path], peers: list[Peer], limit: float, raw: Path | None = None) -> list[Case]:
    """Run everything, one process at a time. The raw results are saved after each file, so a cut run keeps them."""
    cases = []
    for name, path in files.items():
        runs = {peer.name: peer.run(path, limit) for peer in peers if name.startswith(peer.prefixes)}
        cases.append(Case(name, run_fubini(path, limit), runs))
        times = (f"{solver} {seconds(run)}" for solver, run in {"Fubini": cases[-1].fubini, **runs}.items())
        print(f"{name}: {', '.join(times)}", file=sys.stderr)
        if raw:
            raw.write_text(json.dumps([asdict(case) for case in cases], indent=1))
    return cases


def seconds(run: Run) -> str:
    return {"ok": number(run.seconds), "time-out": f">{number(run.seconds)}"}.get(run.status, run.status)


def mean_ratio(cases: list[Case]) -> str:
    if not cases:
        return ""
    at_least = ">" if any(case.best.status == "time-out" for case in cases) else ""
    return f"{at_least}{number(geometric_mean(case.ratio for case in cases))}x"


def file_table(cases: list[Case]) -> str:
    peers = list(dict.fromkeys(name for case in cases for name in case.peers))

    def row(case: Case) -> list[object]:
        ours = [*(case.fubini.stages.get(stage, "") for stage in STAGES), seconds(case.fubini)]
        theirs = [seconds(case.peers[name]) if name in case.peers else "" for name in peers]
        theirs = [f"{time} (differs)" if name in case.dissenters else time for name, time in zip(peers, theirs)]
        return [case.name, *ours, case.fubini.megabytes or "", *theirs, mean_ratio([case] if case.rival else [])]

    return table(["File", *STAGES, "Fubini", "Peak MB", *peers, "Ratio"], map(row, cases))


def family_table(cases: list[Case]) -> str:
    families = defaultdict(list)
    for case in cases:
        families[case.name.split("/")[0]].append(case)
    rows = []
    for family, members in families.items():
        solved = [case for case in members if case.fubini.status == "ok"]
        raced = [case for case in solved if case.rival]
        slow = [case for case in raced if case.best.seconds >= FLOOR_SECONDS]
        confirmed = sum(case.confirmed for case in solved)
        rows.append([family, len(members), len(solved), confirmed, mean_ratio(raced), mean_ratio(slow)])
    header = [
        "Family",
        "Files",
        "Solved",
        "Confirmed by a peer",
        "Ratio",
        f"Ratio where the peer takes {FLOOR_SECONDS:g} s",
    ]
    return table(header, rows)


def faults(case: Case) -> list[list[str]]:
    runs = {"Fubini": case.fubini, **case.peers}
    rows = [[case.name, solver, run.message[:120]] for solver, run in runs.items() if run.status == "failed"]
    return rows + [[case.name, name, "differs from Fubini"] for name in case.dissenters]


def report(cases: list[Case]) -> str:
    sections = {
        "Seconds for each file": file_table(cases),
        "Geometric means against the best peer": family_table(cases),
    }
    if closest := sorted((case for case in cases if case.rival), key=lambda case: case.ratio)[:5]:
        rows = [
            [case.name, case.fubini.seconds, case.rival, seconds(case.best), mean_ratio([case])] for case in closest
        ]
        sections["Least ahead"] = table(["File", "Fubini, s", "Best peer", "Its seconds", "Ratio"], rows)
    if failures := [row for case in cases for row in faults(case)]:
        sections["Failures and disagreements"] = table(["File", "Solver", "What happened"], failures)
    return "\n".join(f"### {title}\n\n{body}" for title, body in sections.items())


def all_right(cases: list[Case]) -> bool:
    """Whether Fubini solved every file, and a peer sided with it wherever another disagreed."""
    return all(case.fubini.status == "ok" and (case.confirmed or not case.dissenters) for case in cases)
