"""Which files make up a bag, and what kind each one is."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.telemetry import mcap, ros1, sqlite
from hybrid_model_learning.telemetry.documents import read_yaml
from hybrid_model_learning.telemetry.storage import Storage, zstd

_READERS: dict[bytes, Callable[[Path, str], Storage]] = {
    mcap.MAGIC: mcap.McapFile,
    sqlite.MAGIC: sqlite.SqliteFile,
    ros1.MAGIC: ros1.Ros1File,
}
_PART = re.compile(r"(?P<bag>.*?)(_(?P<part>\d+))?\.(mcap|db3)(\.zstd)?", re.IGNORECASE | re.DOTALL)
_MOST_NAMED = 5


def is_bag_file(path: Path) -> bool:
    if _PART.fullmatch(path.name) or path.name.lower().endswith((".bag", ".bag.active")):
        return True
    return _head(path).startswith(tuple(_READERS))


def is_bag_folder(folder: Path) -> bool:
    """A folder with metadata, or with only the numbered parts of one recording."""
    if (folder / "metadata.yaml").is_file():
        return True
    parts = [_part(file) for file in _present(folder)]
    if len({bag for bag, _ in parts}) != 1 or any(number is None for _, number in parts):
        return False
    # run_1.mcap and run_2.mcap are two logs: the recorder counts from 0, and names by the folder.
    return parts[0][1] == 0 or parts[0][0] == folder.absolute().name


def storage_files(folder: Path) -> list[Path]:
    """In the order recorded. Of several recordings, the one that the metadata names."""
    files = _present(folder)
    named = {_part(Path(name))[0] for name in _listed(folder)}
    return [file for file in files if _part(file)[0] in named] or files


def missing_files(folder: Path, files: Sequence[Path]) -> list[str]:
    """Warnings about parts that the metadata or the numbering promise, and about strays."""
    if not folder.is_dir():
        return []
    parts = {_part(file) for file in files}
    lost = [name for name in _listed(folder) if _part(Path(name)) not in parts]
    numbers = sorted(number for _, number in parts if number is not None)
    if not lost and numbers and len(set(numbers)) <= numbers[-1] - numbers[0]:
        lost = [f"some between parts {numbers[0]} and {numbers[-1]}"]
    strays = [file.name for file in _present(folder) if file not in files]
    notes = {
        "files of the bag are missing": lost,
        "files that are not its own are left out": strays,
    }
    return [f"{note}: {', '.join(names[:_MOST_NAMED])}" for note, names in notes.items() if names]


def open_storage(path: Path, name: str) -> Storage:
    head = _head(path)
    for magic, reader in _READERS.items():
        if head.startswith(magic):
            return reader(path, name)
    raise InputError(f"{name} is {'not an MCAP, sqlite3 or ROS 1 file' if head else 'empty'}")


def unpack_file(path: Path, target: Path) -> list[str]:
    """Decompresses as much of a file as is intact, and returns warnings."""
    with zstd().open(path) as source, target.open("wb") as file:
        try:
            while block := source.read1(2**20):
                file.write(block)
        except (EOFError, zstd().ZstdError):
            return [f"{path.name} is truncated or damaged: its end is lost"]
    return []


def _present(folder: Path) -> list[Path]:
    files = {file.name: file for file in folder.iterdir() if _PART.fullmatch(file.name)}
    # Playing a compressed bag leaves an unpacked copy beside each file; macOS leaves `._` files.
    own = [f for name, f in files.items() if name[0] != "." and f.stem not in files and f.is_file()]
    return sorted(own, key=lambda file: (_part(file)[0], _part(file)[1] or 0))


def _part(file: Path) -> tuple[str, int | None]:
    found = _PART.fullmatch(file.name)
    if not found:
        return file.name, None
    return found["bag"], int(found["part"]) if found["part"] else None


def _listed(folder: Path) -> list[str]:
    try:
        names = read_yaml(folder / "metadata.yaml")["rosbag2_bagfile_information"]
        return [Path(name).name for name in names["relative_file_paths"]]
    except (InputError, LookupError, TypeError):
        return []


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16)
