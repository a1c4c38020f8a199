"""Generate WMI problems, and time Fubini on them. Tables go to standard output, as Markdown."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import compare, honesty, loops, recoin, reuse, scaling, sobol
from benchmarks.solvers import Peer
from benchmarks.suite import SUITE, WIDE, find_files, write_suite

MODELS_HELP = "density files, folders of them, or what to generate: a family (tree), a kind (tree/snow) or a name"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, models: list[str] | None, limit: float = 60) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        if models:
            sub.add_argument("models", nargs="*", default=models, metavar="MODEL", help=MODELS_HELP)
        sub.add_argument("--seed", type=int, default=0, help="of the generated models")
        if limit:
            sub.add_argument("--limit", type=float, default=limit, help="seconds for each run (default %(default)s)")
        return sub

    sub = command("generate", "write the suite as density JSON", SUITE + WIDE, limit=0)
    sub.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER")

    sub = command("compare", "time Fubini beside any peers, and check that the answers agree", SUITE)
    sub.add_argument("--peer", type=Peer.parse, action="append", default=[], metavar="NAME[:PREFIX,...]=COMMAND")
    sub.add_argument("--json", type=Path, metavar="FILE", help="save the raw results")

    command("queries", "many queries against one solve", ["tree/snow-60", "scale/tree-100"])
    command("load", "loading a saved circuit against solving", ["scale/tree-1000", "loopy/ladder-40", "dense/9"])
    command("sample", "the time of 10,000 samples", ["tree/snow-60"])

    sub = command("recoin", "ReCoIn's error and time", ["loopy/ladder-20", "wide/complete-6", "wide/grid-4"], limit=10)
    sub.add_argument("--widths", type=int, nargs="+", default=[1, 2, 3])
    sub.add_argument("--literals", type=int, nargs="+", default=[1, 2, 4, 8, 16, 32])
    sub.add_argument("--plot", type=Path, metavar="PNG")

    sub = command("scaling", "time and memory of each stage on growing trees", None, limit=600)
    sub.add_argument("--sizes", type=int, nargs="+", default=[100, 1000, 10_000])
    sub.add_argument("--plot", type=Path, metavar="PNG")

    sub = command("loops", "time on growing cycles and ladders, and of later queries", None, limit=600)
    sub.add_argument("--sizes", type=int, nargs="+", default=[100, 300, 1000])
    sub.add_argument("--tolerance", type=float, default=1e-6)

    sub = command("sobol", "the time to a loose tolerance, beside a plain Sobol script", None, limit=30)
    sub.add_argument("--tolerance", type=float, default=1e-3)

    sub = command("honesty", "true errors against stated ones under max_width", None, limit=0)
    sub.add_argument("--count", type=int, default=300, help="of random models")
    sub.add_argument("--plot", type=Path, metavar="PNG")

    sub = command("parallel", "a process pool against a serial run", ["dense/10"], limit=300)
    sub.add_argument("--jobs", type=int, default=2)
    return parser


def run(args: argparse.Namespace, scratch: Path) -> int:
    if args.command == "generate":
        print(f"wrote {len(write_suite(args.models, args.output, args.seed))} files to {args.output}")
        return 0
    files = find_files(getattr(args, "models", []), scratch, args.seed)
    match args.command:
        case "compare":
            cases = compare.run_cases(files, args.peer, args.limit, args.json)
            print(compare.report(cases))
            return 0 if compare.all_right(cases) else 1
        case "recoin":
            print(recoin.report(files, args.widths, args.literals, args.limit, args.plot))
        case "scaling":
            print(scaling.report(args.sizes, scratch, args.seed, args.limit, args.plot))
        case "loops":
            print(loops.report(args.sizes, args.tolerance, args.seed, args.limit))
        case "sobol":
            print(sobol.report(args.tolerance, args.seed, args.limit))
        case "honesty":
            print(honesty.report(args.count, args.seed, args.plot))
        case "parallel":
            print(scaling.parallel_report(files, args.jobs, args.limit))
        case "queries":
            print(reuse.query_report(files, args.limit))
        case "load":
            print(reuse.load_report(files, args.limit))
        case "sample":
            print(reuse.sample_report(files, args.limit))
    return 0


def main(argv: list[str] | None = None) -> int:
    parser = build_parser()
    with TemporaryDirectory() as scratch:
        try:
            return run(parser.parse_args(argv), Path(scratch))
        except (OSError, ValueError) as error:
            parser.error(str(error))


if __name__ == "__main__":
    sys.exit(main())
