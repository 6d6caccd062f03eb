"""The projects for Python and Rust, on a portable package with external weights."""

import os
import shutil
import sys
import zipfile

import pytest
from support.bindings import cargo, every_kind, pip, python_with_only_numpy
from support.packages import affine_graph, build_ir, run

import milliner as acc
from milliner.package.bindings import languages_named
from milliner.package.build import Format
from milliner.package.platform import Platform

BOTH = languages_named("python, rust")
PYTHON_CLIENT = """
import numpy as np
import pack

for _ in range(2):
    rows = pack.pack(np.array([999, 1]))
    assert rows.tolist() == [[3996, 3997, 3998, 3999], [4, 5, 6, 7]]
    x = np.array([[1, 2], [-3, 4], [5, -6]], np.float32)
    first, signs = pack.yield_(x, state=np.int64(1))
    assert (first.tolist(), signs.tolist()) == ([[1, 2]], [[False, True], [True, False]])
    state = pack.total.new_state(type=3, capacity=4)
    pack.total(state, x)
    assert pack.total(state.copy(), self=x).ravel().tolist() == [6, 2, -2]
    pack.set_seed_(x[0], 2)
    pack.set_seed_(2, x[0], 0.25)
    assert x[0].tolist() == [0.5, 1]
pack.set_num_threads(1)
assert pack.target()
for wrong in np.array([0, 1000]), np.array([0, 1, 2]), np.zeros(2):
    try:
        pack.pack(wrong)
    except (pack.CallError, pack.InputError) as error:
        print(error.message)
print(type(pack.pack).__mro__[1].__name__)
"""
RUST_CLIENT = """
use pack::{Error, TotalState};

fn main() -> Result<(), Error> {
    let rows = pack::pack(&[999, 1])?;
    assert_eq!((rows.shape, &rows[3..6]), ([2, 4], &[3999.0, 4.0, 5.0][..]));
    assert_eq!(pack::pack(&[0, 1000]), Err(Error::IndexOutOfRange));
    println!("{}", pack::pack(&[0]).unwrap_err());

    let mut x = [1.0, 2.0, -3.0, 4.0, 5.0, -6.0];
    let (first, signs) = pack::yield_(3, &x, 1)?;
    assert_eq!((first.shape, first.data), ([1, 2], vec![1.0, 2.0]));
    assert_eq!((signs.shape, signs.data), ([2, 2], vec![false, true, true, false]));
    assert_eq!(pack::yield_(3, &x, -1), Err(Error::BadSize));
    assert!(matches!(pack::yield_((1 << 63) + 3, &x, 1), Err(Error::WrongLength { .. })));

    let mut state = TotalState::new(3, 4)?;
    pack::total(&mut state, 2, &x)?;
    let mut fork = state.clone();
    std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!(pack::total(&mut fork, 2, &x).unwrap().data, [6.0, 2.0, -2.0]));
    });
    assert_eq!(pack::total(&mut fork, 2, &x), Err(Error::StateFull));
    assert!(matches!(pack::total(&mut state, 3, &x), Err(Error::WrongLength { .. })));
    assert_eq!((state.length(), fork.length(), fork.capacity()), (2, 4, 4));
    assert_eq!((fork.rewind(5), fork.rewind(1), fork.length()), (Err(Error::BadSize), Ok(()), 1));
    assert_eq!(TotalState::new(1 << 40, 1 << 40).err(), Some(Error::BadSize));

    unsafe { pack::set_seed_(2, x.as_mut_ptr(), 3.0) };
    assert_eq!(x[..3], [3.0, 6.0, -3.0]);
    pack::set_num_threads(1);
    assert!(!pack::target().is_empty());
    assert_eq!(pack::load_weights("Cargo.toml"), Err(Error::BadWeights));
    Ok(())
}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bindings") / "out"
    options = {"bindings": ["rust", "python"], "weights": "external", "target": "portable"}
    every_kind().build("pack", Format.HAT_STATIC, output_dir=folder, **options)
    return folder.rename(folder.with_name("another place"))


def test_a_wheel_needs_only_numpy(folder, tmp_path):
    pip("wheel", shutil.copytree(folder / "python", tmp_path / "python"), "-w", tmp_path)
    (wheel,) = tmp_path.glob("pack-1.2.0-py3-none-m*_*.whl")
    with zipfile.ZipFile(wheel) as archive:
        metadata = archive.read("pack-1.2.0.dist-info/METADATA").decode().splitlines()
        archive.extractall(tmp_path / "site")
    assert [x for x in metadata if x.startswith("Requires-Dist")] == ["Requires-Dist: numpy>=2"]
    assert python_with_only_numpy(tmp_path / "site", "-c", PYTHON_CLIENT).stdout.splitlines() == [
        "an index in its input is out of range",
        "'in' must have the shape (2,), not (3,)",
        "'in' must have the dtype int64, not float64",
        "Shortcut",
    ]


def test_the_type_hints(folder, tmp_path):
    """NumPy's own take long to read, so they are left out."""
    wrong = "pack.pack(x, x)", "pack.total(1, x)", "pack.total.new_state(1)", "pack.yield_(x, x)[2]"
    (tmp_path / "client.py").write_text(PYTHON_CLIENT + "\n".join(wrong))
    flags = "--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent"
    environment = {**os.environ, "MYPYPATH": str(folder / "python")}
    found = run(
        sys.executable,
        "-m",
        "mypy",
        *flags,
        "client.py",
        cwd=tmp_path,
        env=environment,
        check=False,
    )
    numbers = {int(line.split(":")[1]) for line in found.stdout.splitlines()[:-1]}
    assert {n - PYTHON_CLIENT.count("\n") for n in numbers} == {1, 2, 3, 4}, found.stdout


def test_a_crate(folder, tmp_path):
    crate = shutil.copytree(folder / "rust", tmp_path / "another place")
    (crate / "src" / "main.rs").write_text(RUST_CLIENT)
    assert cargo("run", cwd=crate).stdout == "'in_' must have the shape [2], but has 1 elements\n"
    program = shutil.move(crate / "target" / "debug" / "pack", tmp_path)
    weights = shutil.move(crate / "lib" / "pack.weights", crate)
    assert "BadWeights" in run(program, check=False).stderr
    shutil.move(weights, tmp_path)
    run(program)


def files_in(folder):
    return {x.relative_to(folder): x.read_bytes() for x in folder.rglob("*") if x.is_file()}


def test_a_rebuild_gives_the_same_bytes_and_keeps_other_files(tmp_path):
    build_ir(affine_graph("f", 1), tmp_path / "a", bindings=BOTH)
    build_ir(affine_graph("f", 2), tmp_path / "b", bindings=BOTH, weights="external")
    for folder in "ab":
        (tmp_path / folder / "rust" / "Cargo.lock").write_text("mine")
    build_ir(affine_graph("f", 1), tmp_path / "b", bindings=BOTH)
    (tmp_path / "b" / "pack.weights").unlink(missing_ok=True)
    assert files_in(tmp_path / "a") == files_in(tmp_path / "b")
    assert (tmp_path / "b" / "pack.a").samefile(tmp_path / "b/rust/lib/libmilliner_pack.a")


@pytest.mark.parametrize("file", ["python", "python/my/script.py", "rust/Cargo.toml"])
def test_a_folder_of_the_users_is_left_alone(file, tmp_path):
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text("mine")
    with pytest.raises(acc.InputError, match="something other than bindings for 'pack'"):
        build_ir(affine_graph("f", 1), tmp_path, bindings=BOTH)
    assert [*files_in(tmp_path).values()] == [b"mine"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("json", {"bindings": "python"}, "Python has its own use for 'json'"),
        ("match", {"bindings": "Rust"}, "Rust has its own use for 'match'"),
        ("p", {"bindings": "python", "platform": Platform.ANDROID}, "needs a dynamic library"),
        ("p", {"bindings": ["rust", "go"]}, "but not 'go'"),
        ("p", {"bindings": True}, "but not 'True'"),
    ],
)
def test_what_is_refused(name, options, message, tmp_path):
    with pytest.raises(acc.MillinerError, match=message):
        every_kind().build(name, output_dir=tmp_path, **options)
    assert not files_in(tmp_path)
