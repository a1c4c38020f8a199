"""The standard suite, and the choice of files to run."""

from pathlib import Path

from benchmarks.families import generate


def sized(stem: str, *sizes: int | str) -> list[str]:
    return [f"{stem}{size}" for size in sizes]


# Reals, Booleans and splits of density trees learned from eight UCI data sets.
DET_SHAPES = ["4-3-3", "4-3-5", "6-17-18", "6-34-46", "7-33-14", "8-1-28", "9-7-7", "16-56-18"]

SUITE = [
    *(f"tree/{shape}-{n}" for shape in ("path", "snow", "star") for n in (3, 5, 10, 20, 30, 60, "5-3-4-4", "10-3-4-4")),
    *sized("structured/and_overlap-", 20, 100, 300, 700, 1400),
    *sized("structured/click-", 2, 3, 7, 100),
    *sized("structured/dual-", 25, 200, 450),
    *sized("structured/mutex-", 12, 50, 70, 200),
    *sized("structured/tpg_3ary_tree-", 12, 60, 200, 900),
    *sized("structured/tpg_path-", 12, 60, 100, 200),
    *sized("structured/tpg_star-", 14, 70, 200, 300, 900),
    *sized("structured/uni-", 8, 10, 100),
    *sized("structured/xor-", 8, 50, 200),
    *(f"loopy/{shape}-{n}" for shape in ("ladder", "tri", "watts") for n in (4, 6, 8, 10, 20, 40)),
    *(f"dense/{n}{draw}" for n in range(2, 11) for draw in ("", "+1")),
    *(f"nested/3-{depth}{draw}" for depth in range(2, 7) for draw in ("", "+1")),
    *sized("nested/", "3-7", "5-2", "5-3", "5-3+1", "5-4"),
    *(f"det/{shape}-{percent}" for shape in DET_SHAPES for percent in (25, 50, 100)),
    *(f"signed/2-{switches}{draw}" for switches in (5, 6) for draw in ("", "+1", "+2", "+3")),
    *sized("subset/chain-", 5, 10, 20),
    *sized("subset/tree-", 4, 8, 16),
    *sized("boolean/", "30-30", "60-14", "200-10"),
    *(f"scale/{shape}-{n}" for shape in ("path", "star", "tree") for n in (100, 1000)),
    *sized("scale/budget-", 10, 20, 50),
]
WIDE = ["wide/complete-6", "wide/cubic-20", "wide/cubic-200", "wide/grid-4", "wide/grid-10"]


def expand(word: str) -> list[str]:
    """The suite's instances of a family (tree) or kind (tree/snow), or else the one instance that a word names."""
    members = [name for name in SUITE + WIDE if name.startswith((f"{word}/", f"{word}-"))]
    return members if members and not word[-1].isdigit() else [word]


def write_suite(words: list[str], folder: Path, seed: int) -> dict[str, Path]:
    """Generate the instances that the words select, and return their files by name."""
    return {name: generate(name, seed).write(folder / f"{name}.json") for word in words for name in expand(word)}


def find_files(words: list[str], scratch: Path, seed: int) -> dict[str, Path]:
    """Files by "family/name". A word is a file, a folder of files, or a selection to generate in the scratch folder."""
    files: dict[str, Path] = {}
    for word in words:
        path = Path(word).resolve()
        if path.exists():
            found = sorted(path.rglob("*.json")) if path.is_dir() else [path]
            files |= {f"{file.parent.name}/{file.stem}": file for file in found}
        else:
            files |= write_suite([word], scratch, seed)
    return files
