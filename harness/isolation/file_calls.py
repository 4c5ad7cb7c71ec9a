"""Wrappers around Python's file functions. They report each use to a listener, and redirect it to an overlay.

`install` first runs before the process imports any library, since libraries keep these functions under names
of their own. Until it is given a listener or an overlay, a wrapper only calls the function.

After that, a wrapper resolves the path as the app sees it, tells the listener what kind of use is coming, and
asks the overlay where that use has to go: to the real file for a read of something unchanged, or else to a
private copy. An error names the path as the app spelled it. While the overlay is empty and nobody wants
reads, a read goes straight through. A timed round looks in `known_places.py` first.
"""

from __future__ import annotations

import builtins
import enum
import errno
import functools
import genericpath
import io
import os
import stat
import sys
import types
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Self

from harness.isolation import known_places, overhead, paths
from harness.isolation.overlay import Overlay
from harness.isolation.paths import real
from harness.patching.registry import on_undo, patch, patch_slot


class FileUse(enum.Enum):
    """What a call is about to do with a path."""

    LOOK = enum.auto()  # at whether it is there, or at its size and times
    LIST = enum.auto()
    READ = enum.auto()
    APPEND = enum.auto()
    UPDATE = enum.auto()  # open to write, and perhaps to read, with the content kept
    OVERWRITE = enum.auto()
    CREATE = enum.auto()  # which fails if it is there
    REMOVE = enum.auto()
    PERMISSIONS = enum.auto()
    ATTRIBUTES = enum.auto()  # any other
    DATABASE = enum.auto()


class FileListener:
    """Told before each use. This one does nothing."""

    wants_reads = False

    def used(self, path: str, use: FileUse) -> None: ...

    def moved(self, source: str, target: str) -> None: ...

    def imported(self, name: str) -> None: ...


# Set by `install` alone.
listener: FileListener | None = None
overlay: Overlay | None = None

LOOK_EVENT = "harness.look"  # Python raises no audit event for `stat`
_READS = (FileUse.LOOK, FileUse.LIST, FileUse.READ)
_ON_METADATA = (FileUse.PERMISSIONS, FileUse.ATTRIBUTES)
_ON_CONTENT = (FileUse.APPEND, FileUse.UPDATE, FileUse.OVERWRITE)
_BY_USE = {
    FileUse.LOOK: "stat lstat access readlink getxattr listxattr statvfs chdir",
    FileUse.PERMISSIONS: "chmod lchmod",
    FileUse.ATTRIBUTES: "chown lchown utime setxattr removexattr chflags lchflags",
    FileUse.UPDATE: "truncate",
    FileUse.CREATE: "mkdir mkfifo mknod",
    FileUse.REMOVE: "unlink remove rmdir",
}
_ON_THE_LINK = ("lstat", "readlink", "lchmod", "lchown", "lchflags")
_NATIVE_MODULES = ("posix", "nt", "_io", paths.__name__)  # `imports.py` sees to what imports go through
_NO_FOLLOW = getattr(os, "O_NOFOLLOW", 0)

# What each descriptor was opened as, for the functions that take one in place of a path.
_opened: dict[int, tuple[str, str]] = {}


class _WrappedBuiltin:
    """A wrapper that, like the builtin it replaces, does not become a method when a class holds it."""

    def __init__(self, original: Any, handler: Callable[..., Any], module: str = "os") -> None:
        functools.update_wrapper(self, original)
        self._original, self._handler, self.__module__ = original, handler, module

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if overlay is None and listener is None:
            return self._original(*args, **kwargs)
        return self._handler(paths.unfiltered.get(self._original, self._original), *args, **kwargs)

    def __reduce__(self) -> str:
        return str(self._original.__name__)


def install(*, redirect_to: Overlay | None = None, report_to: FileListener | None = None) -> None:
    """Wrap the file functions, if that is still to be done. An argument that is left out changes nothing."""
    _wrap_functions()
    on_undo(functools.partial(_connect, overlay, listener))
    _connect(redirect_to or overlay, report_to or listener)


def _connect(new_overlay: Overlay | None, new_listener: FileListener | None) -> None:
    global overlay, listener
    overlay, listener = new_overlay, new_listener


@functools.cache
def _wrap_functions() -> None:
    on_undo(_wrap_functions.cache_clear)
    handlers: dict[str, Callable[..., Any]] = {
        **{
            name: functools.partial(_on_path, use) for use, names in _BY_USE.items() for name in names.split()
        },
        "open": _open_descriptor,
        "listdir": _listdir,
        "scandir": _scandir,
        "symlink": _symlink,
        **dict.fromkeys(("rename", "replace", "link"), _on_two_paths),
        **dict.fromkeys(("getcwd", "getcwdb"), _getcwd),
        **dict.fromkeys(("fchmod", "fchown"), _on_descriptor),
    }
    wrappers: dict[Any, Any] = {builtins.open: _WrappedBuiltin(builtins.open, _open, "io")}
    for name, handler in handlers.items():
        if original := getattr(os, name, None):
            wrappers[original] = _WrappedBuiltin(original, handler)
    for name in ("supports_fd", "supports_dir_fd", "supports_follow_symlinks", "supports_effective_ids"):
        supported = getattr(os, name)
        supported |= {wrappers[function] for function in supported if function in wrappers}
        on_undo(functools.partial(supported.difference_update, list(wrappers.values())))
    if sys.platform == "win32":  # these go around `os.stat` and `open`
        for name in ("exists", "lexists", "isdir", "isfile", "islink"):
            if isinstance(quick := getattr(os.path, name), types.BuiltinFunctionType):
                wrappers[quick] = getattr(genericpath, name)
        if copy_file := (names := vars(sys.modules["_winapi"])).pop("CopyFile2", None):
            on_undo(functools.partial(names.update, CopyFile2=copy_file))
    _replace_everywhere(wrappers)
    patch(io, "FileIO", FileIO)


@overhead.counted
def resolve(path: Any, dir_fd: int | None = None, *, follows: bool = True) -> str:
    """The path as the app sees it, absolute and free of links."""
    name = os.fsdecode(path)
    if overlay and os.pardir not in name and paths.is_within(name, overlay.trees):
        return name  # the overlay's own work
    if not os.path.isabs(name):
        folder = os.getcwd() if dir_fd is None else _path_of(dir_fd)
        if folder is None:
            raise paths.error(errno.EBADF)
        name = os.path.join(folder, name)
    return paths.resolve(name, overlay.locate if overlay else str, follows=follows)


def located(path: str) -> str:
    """Where the run's version of a resolved path is kept."""
    return overlay.locate(path) if overlay else path


def report(path: str, use: FileUse) -> None:
    if listener and (listener.wants_reads or use not in _READS):
        listener.used(path, use)


def for_native_code(path: str | os.PathLike[str], use: FileUse) -> str:
    """The name to give code that opens a file, or the files in a folder, by itself."""
    report(found := resolve(path), use)
    if overlay is None:
        return os.fspath(path)
    if use is FileUse.OVERWRITE or overlay.status(found) is None:
        return _redirected(found, use)
    if use in _READS and not paths.status(overlay.own(found)):
        return found
    overlay.copy_all(found)
    return overlay.own(found)


def is_redirected_open(frame: types.FrameType) -> bool:
    """Python announces such an open under the app's name for the file, before it is redirected."""
    return frame.f_code in (_open.__code__, FileIO.__init__.__code__)


@overhead.counted
def _is_plain(path: Any, use: FileUse) -> bool:
    """Whether the call can go through as it is. The function itself refuses what is no path."""
    if not isinstance(path, str | bytes | os.PathLike) or not os.fspath(path):
        return True
    return use in _READS and not (listener and listener.wants_reads) and not _may_redirect()


def _may_redirect() -> bool:
    """Even in an empty overlay, a place is found once so that it can be kept."""
    return overlay is not None and (known_places.is_keeping() or not overlay.is_empty())


def _named(error: OSError, *given: Any) -> OSError:
    """`error` with the app's own spelling of the paths."""
    first, *second = map(os.fspath, given)
    return OSError(error.errno, error.strerror, first, getattr(error, "winerror", None), *second)


@overhead.counted
def _redirected(path: str, use: FileUse) -> str:
    """Where in the overlay this use of `path` goes."""
    assert overlay is not None
    if use in _READS:
        return overlay.locate(path)
    if use in _ON_METADATA:
        return overlay.copy(path)
    if use is FileUse.CREATE:
        return overlay.to_create(path)
    return overlay.to_write(path, keeps_content=use is not FileUse.OVERWRITE)


def _known(known: known_places.Places, path: Any) -> tuple[str, str] | None:
    return known.get(os.fspath(path)) if known and isinstance(path, str | os.PathLike) else None


def _keep_place(path: Any, found: str, place: str, use: FileUse) -> None:
    """Not of a file in the scratch folder, where native code may put a link unannounced."""
    if overlay is None or overlay.is_direct(found):
        return
    if use in _READS:
        known_places.keep(known_places.to_read, os.fspath(path), found, place)
    elif use in _ON_CONTENT and place != found:
        known_places.keep(known_places.to_write, os.fspath(path), found, place)


def _on_path(use: FileUse, original: Any, path: Any, *args: Any, **options: Any) -> Any:
    if use is FileUse.LOOK:
        sys.audit(LOOK_EVENT, path)
    if use is FileUse.LOOK and not options.get("dir_fd") and (known := _known(known_places.to_read, path)):
        try:
            return original(known[1], *args, **options)
        except OSError as error:
            raise _named(error, path) from None
    with overhead.counting:
        if isinstance(path, int) and use in _ON_METADATA and (opened := _path_of(path)):
            if overlay:
                path = opened
            else:
                report(opened, use)
        is_plain = _is_plain(path, use)
    if is_plain:
        return original(path, *args, **options)
    try:
        with overhead.counting:
            name, place = original.__name__, path
            follows = options.get(
                "follow_symlinks", name not in _ON_THE_LINK and use not in (FileUse.CREATE, FileUse.REMOVE)
            )
            report(found := resolve(path, options.get("dir_fd"), follows=follows), use)
            if overlay is not None:
                if use is FileUse.REMOVE and not overlay.is_direct(found):
                    with overhead.not_counting:  # it stands for the real removal
                        return overlay.remove(found, is_folder=name == "rmdir")
                place = _in_type_of(path, located := _redirected(found, use))
                if options.pop("dir_fd", None) is None and follows:
                    _keep_place(path, found, located, use)
        return original(place, *args, **options)
    except OSError as error:
        raise _named(error, path) from None


def _on_descriptor(original: Any, fd: int, *args: Any, **options: Any) -> Any:
    """A descriptor that is open for reading may be the real file's."""
    if overlay and (path := _path_of(fd)) and overlay.status(path):
        return getattr(os, original.__name__.removeprefix("f"))(path, *args, **options)
    if original.__name__ == "fchmod" and not overlay and (path := _path_of(fd)):
        report(path, FileUse.PERMISSIONS)
    return original(fd, *args, **options)


def _on_two_paths(original: Any, src: Any, dst: Any, **options: Any) -> Any:
    if _is_plain(src, FileUse.REMOVE) or _is_plain(dst, FileUse.CREATE):
        return original(src, dst, **options)
    is_link = original is real.link
    try:
        source = resolve(
            src, options.get("src_dir_fd"), follows=is_link and options.get("follow_symlinks", True)
        )
        target = resolve(dst, options.get("dst_dir_fd"), follows=False)
        if is_link:
            report(target, FileUse.CREATE)
        elif listener:
            listener.moved(source, target)
        if overlay is None or (overlay.is_direct(source) and overlay.is_direct(target)):
            return original(src, dst, **options)
        if is_link:
            return original(overlay.copy(source), overlay.to_create(target))
        if os.name == "nt" and original is real.rename and overlay.status(target):
            raise paths.error(errno.EEXIST)
        return overlay.move(source, target)
    except OSError as error:
        raise _named(error, src, dst) from None


def _symlink(original: Any, src: Any, dst: Any, *args: Any, **options: Any) -> Any:
    def symlink(path: Any, **options: Any) -> Any:
        return original(src, path, *args, **options)

    try:
        return _on_path(FileUse.CREATE, symlink, dst, **options)
    except OSError as error:
        raise _named(error, src, dst) from None


def _open_descriptor(
    original: Any, path: Any, flags: int, mode: int = 0o777, *, dir_fd: Any = None, use: FileUse | None = None
) -> int:
    places = known_places.to_write if flags & paths.WRITE_FLAGS else known_places.to_read
    if dir_fd is not None or not (known := _known(places, path)):
        return _find_and_open(original, path, flags, mode, dir_fd, use)
    try:
        descriptor: int = original(known[1], flags, mode)
    except OSError as error:
        raise _named(error, path) from None
    _opened[descriptor] = known[0], known[1] if os.path.isabs(known[1]) else known[0]
    return descriptor


@overhead.counted
def _find_and_open(original: Any, path: Any, flags: int, mode: int, dir_fd: Any, use: FileUse | None) -> int:
    use = use or _use_of(flags)
    if _is_plain(path, FileUse.UPDATE):
        with overhead.not_counting:
            return int(original(path, flags, mode, dir_fd=dir_fd))
    try:
        found = resolve(path, dir_fd, follows=not (flags & _NO_FOLLOW or use is FileUse.CREATE))
        report(found, use)
        place = found if overlay is None else _redirected(found, use)
        if dir_fd is None and not flags & _NO_FOLLOW:
            _keep_place(path, found, place, use)
        with overhead.not_counting:
            if overlay is None:
                descriptor = int(original(path, flags, mode, dir_fd=dir_fd))
            else:
                descriptor = original(place, flags, mode)
    except OSError as error:
        raise _named(error, path) from None
    _opened[descriptor] = found, place
    return descriptor


def _use_of(flags: int) -> FileUse:
    if not flags & paths.WRITE_FLAGS:
        return FileUse.READ
    if flags & os.O_CREAT and flags & os.O_EXCL:
        return FileUse.CREATE
    if flags & os.O_TRUNC:
        return FileUse.OVERWRITE
    return FileUse.APPEND if flags & os.O_APPEND and not flags & os.O_RDWR else FileUse.UPDATE


def _path_of(descriptor: int) -> str | None:
    if descriptor in _opened:  # unless it was closed, and its number given to something else
        path, place = _opened[descriptor]
        if (found := paths.status(place)) and os.path.samestat(found, os.fstat(descriptor)):
            return path
    return None


def _opener(path: Any, flags: int) -> int:
    if known_places.to_read or known_places.to_write:
        return _open_descriptor(real.open, path, flags, 0o666)
    return os.open(path, flags, 0o666)


def _open(original: Any, *args: Any, **options: Any) -> Any:
    if len(args) >= 8 or options.get("opener"):  # an opener of the app's own calls `os.open` too
        return original(*args, **options)
    mode = args[1] if len(args) > 1 else options.get("mode")
    if not (listener and isinstance(mode, str) and "a" in mode and "+" in mode):
        return original(*args, **options | {"opener": _opener})

    def appending(path: Any, flags: int) -> int:
        return _open_descriptor(real.open, path, flags, 0o666, use=FileUse.APPEND)

    file = original(*args, **options | {"opener": appending})
    if path := _path_of(file.fileno()):
        _report_if_updated(getattr(buffer := getattr(file, "buffer", file), "raw", buffer), path)
    return file


def _report_if_updated(raw: io.FileIO, path: str) -> None:
    """Many a log is opened with `a+` and never read, and then its earlier lines are not to be stored."""
    names, weak = ("read", "readall", "readinto", "truncate"), weakref.ref(raw)

    def updating(name: str, *args: Any) -> Any:
        for one in names:
            vars(weak()).pop(one, None)
        report(path, FileUse.UPDATE)
        return getattr(weak(), name)(*args)

    vars(raw).update({name: functools.partial(updating, name) for name in names})


class _AnyFileIO(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return type.__instancecheck__(FileIO.__mro__[1] if cls is FileIO else cls, instance)


class FileIO(io.FileIO, metaclass=_AnyFileIO):  # type: ignore[metaclass]
    """`io.FileIO`, made to open through `os.open`."""

    def __init__(self, file: Any, mode: str = "r", closefd: bool = True, opener: Any = None) -> None:
        super().__init__(file, mode, closefd, opener or _opener)


def _getcwd(original: Any) -> Any:
    found = original()
    return _in_type_of(found, overlay.seen_as(os.fsdecode(found))) if overlay else found


def _listing(path: Any) -> tuple[str, list[str]] | None:
    """The folder and its names, unless the real function would list the same."""
    given = _path_of(path) if isinstance(path, int) else path
    if _is_plain(given, FileUse.LIST):
        return None
    try:
        report(folder := resolve(given), FileUse.LIST)
        if overlay is None or overlay.is_direct(folder):
            return None
        names = overlay.names(folder)
        return folder, real.listdir(folder) if names is None else names
    except OSError as error:
        raise _named(error, given) from None


def _listdir(original: Any, path: Any = None) -> Any:
    listing = _listing(os.curdir if path is None else path)
    return original(path) if listing is None else [_in_type_of(path, name) for name in listing[1]]


def _scandir(original: Any, path: Any = None) -> Any:
    if (listing := _listing(path := os.curdir if path is None else path)) is None:
        return original(path)
    folder, names = listing
    return _ScandirIterator(
        _DirEntry(path, _in_type_of(path, name), os.path.join(folder, name)) for name in names
    )


def _in_type_of(given: Any, text: str) -> Any:
    """`text` as bytes if the app gave its path as bytes."""
    is_bytes = isinstance(given, bytes | os.PathLike) and isinstance(os.fspath(given), bytes)
    return os.fsencode(text) if is_bytes else text


class _ScandirIterator:
    """What `os.scandir` gives."""

    def __init__(self, entries: Iterator[_DirEntry]) -> None:
        self._entries = entries

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> _DirEntry:
        return next(self._entries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())


class _DirEntry:
    """Stands in for an `os.DirEntry`, which only the real function can make."""

    def __init__(self, folder: Any, name: Any, absolute: str) -> None:
        self.name, self._absolute = name, absolute
        self.path = name if isinstance(folder, int) else os.path.join(folder, name)

    def __fspath__(self) -> Any:
        return self.path

    def __repr__(self) -> str:
        return f"<DirEntry {self.name!r}>"

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self._absolute, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return self.stat(follow_symlinks=False).st_ino

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self._is(stat.S_ISDIR, follow_symlinks)

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self._is(stat.S_ISREG, follow_symlinks)

    def is_symlink(self) -> bool:
        return self._is(stat.S_ISLNK, False)

    def is_junction(self) -> bool:
        return False

    def _is(self, test: Callable[[int], bool], follows: bool) -> bool:
        try:
            return test(self.stat(follow_symlinks=follows).st_mode)
        except OSError:
            return False


def _replace_everywhere(wrappers: dict[Any, Any]) -> None:
    """What is imported already holds the functions as globals, class attributes and default arguments."""

    def replaced(value: Any) -> Any:
        if type(value) is types.FunctionType and value.__defaults__:
            patch_slot(value, "__defaults__", tuple(map(replaced, value.__defaults__)))
        function = value.__func__ if type(value) is staticmethod else value
        return wrappers.get(function, value) if type(function) is types.BuiltinFunctionType else value

    def visit(owner: Any) -> None:
        for name, value in list(vars(owner).items()):
            if (new := replaced(value)) is not value:
                patch(owner, name, new)
            elif type(owner) is types.ModuleType and isinstance(value, type):
                visit(value)

    for name, module in list(sys.modules.items()):
        if type(module) is types.ModuleType and name not in _NATIVE_MODULES and "importlib" not in name:
            visit(module)
