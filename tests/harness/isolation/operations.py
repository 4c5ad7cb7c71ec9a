"""Random file operations on a real folder and on its twin behind an overlay, in a process of their own."""

import glob
import io
import os
import random
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from harness.isolation import file_calls
from harness.isolation.overlay import Overlay
from harness.patching.registry import undoing

file_calls.install()

NAMES = ["a", "b", "报告.txt", "d", "d/a", "d/b", "d/e", "d/e/a", "link", "link/a", "d/../a", "new", "new/a"]


def write(mode):
    def operation(path, _):
        with open(path, mode) as file:
            return file.write(f"{mode} "), file.name

    return operation


def through_a_descriptor(path, other):
    folder = os.open(path, os.O_RDONLY)
    try:
        os.close(os.open("a", os.O_WRONLY | os.O_CREAT, 0o600, dir_fd=folder))
        return sorted(os.listdir(folder))
    finally:
        os.close(folder)


def from_within(path, _):
    before = os.getcwd()
    os.chdir(path)
    try:
        Path("b").write_text("within")
        return os.path.relpath(os.getcwd(), before), sorted(os.listdir())
    finally:
        os.chdir(before)


def atomically(path, _):
    with tempfile.NamedTemporaryFile("w", dir=os.path.dirname(path) or ".") as draft:
        draft.write("atomic")
        draft.flush()
        shutil.copyfile(draft.name, path)


def archived(path, _):
    with tarfile.open("all.tar", "w") as archive:
        archive.add(path)
    with tarfile.open("all.tar") as archive:
        names = archive.getnames()
    os.remove("all.tar")
    return names


def raw(path, _):
    with io.FileIO(path, "w") as file:
        return file.write(b"raw")


OPERATIONS = [
    *map(write, ("w", "a", "x", "r+")),
    *(through_a_descriptor, from_within, atomically, archived, raw),
    *(os.rename, os.replace, shutil.move, shutil.copy2, lambda path, other: os.symlink(other, path)),
    lambda path, other: other.startswith("new") and shutil.copytree(path, "copy", symlinks=True),
    lambda path, _: Path(path).read_bytes(),
    lambda path, _: Path(path).touch(),
    lambda path, _: (os.path.exists(path), os.path.lexists(path), os.path.isdir(path)),
    lambda path, _: os.path.relpath(os.path.realpath(path)),
    lambda path, _: sorted(os.listdir(os.fsencode(path))),
    lambda path, _: sorted((one.path, one.is_dir(), one.is_symlink()) for one in os.scandir(path)),
    lambda path, _: (sorted(glob.glob(f"{path}/*")), sorted(map(str, Path(path).glob("*")))),
    lambda path, _: os.path.isfile(path) and (os.chmod(path, 0o640), os.stat(path).st_mode),
    lambda path, _: os.path.isfile(path) and (os.utime(path, (5, 5)), os.stat(path).st_mtime),
    lambda path, _: os.truncate(path, 2),
    *(
        lambda path, _, one=one: one(path)
        for one in (os.remove, os.rmdir, os.mkdir, os.makedirs, shutil.rmtree)
    ),
]


def tree(folder):
    found = {}
    for above, folders, files in os.walk(folder):
        for path in (Path(above, name) for name in folders + files):
            held = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
            found[str(path.relative_to(folder))] = held, path.lstat().st_mode
    return found


def make(folder):
    (folder / "d/e").mkdir(parents=True)
    for name in ("a", "报告.txt", "d/a", "d/e/a"):
        (folder / name).write_text(name, encoding="utf-8")
    (folder / "link").symlink_to("d")
    return folder


def outcomes(folder, seed):
    os.chdir(folder)
    generator, found = random.Random(seed), []
    for _ in range(25):
        index, path, other = generator.randrange(len(OPERATIONS)), *generator.choices(NAMES, k=2)
        try:
            result = OPERATIONS[index](path, other)
        except (OSError, shutil.Error) as error:
            # With two faults, systems differ on which they name.
            is_known = getattr(error, "filename", None) == path and error.filename2 is None
            result = error.errno if is_known else "fails"
        found.append((index, path, other, result, tree(folder)))
    return found


def main(home, count):
    for seed in range(count):
        plain, isolated = (make(home / f"{seed}-{side}") for side in ("plain", "isolated"))
        expected, before = outcomes(plain, seed), tree(isolated)
        scratch = tempfile.mkdtemp(dir=home)
        with undoing():
            file_calls.install(redirect_to=Overlay(scratch, scratch))
            actual = outcomes(isolated, seed)
        for step, (one, other) in enumerate(zip(expected, actual, strict=True)):
            assert one == other, (
                f"seed {seed}, after {[done[:3] for done in expected[:step]]}\n{one}\n{other}"
            )
        assert tree(isolated) == before, f"seed {seed} changed the real folder"
    print(f"{count} agree")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
