import struct
from functools import partial

import h5py
import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat
from skimage.data import camera, coffee, coins, text

from skpatchcode.io import list_variables, load_dataset, load_images

assert_same = partial(np.testing.assert_array_equal, strict=True)


def cell(*items):
    return np.fromiter(items, object)


def save_v73(path, variables):
    """Lay variables out as MATLAB's ``save -v7.3`` does."""

    def store(group, name, value):
        if isinstance(value, dict):
            node, kind = group.create_group(name), "struct"
            for field, item in value.items():
                store(node, field, item)
        elif isinstance(value, str):
            codes = np.frombuffer(value.encode("utf-16-le"), "<u2")
            node, kind = group.create_dataset(name, data=codes[:, None]), "char"
        elif value.dtype == object:
            pool = group.file.require_group("#refs#")
            refs = [[store(pool, str(len(pool)), item).ref] for item in value]
            node, kind = group.create_dataset(name, None, h5py.ref_dtype, refs), "cell"
        else:
            kinds = {"float64": "double", "float32": "single", "bool": "logical"}
            kind = kinds.get(value.dtype.name, value.dtype.name)
            data = np.atleast_2d(value.view(np.uint8) if kind == "logical" else value)
            node = group.create_dataset(name, data=data.T)
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            store(file, name, value)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


WRITERS = {"v6": savemat, "v7": partial(savemat, do_compression=True), "v7.3": save_v73}


@pytest.fixture(params=WRITERS)
def mat(request, tmp_path):
    def write(**variables):
        path = tmp_path / "mes données.MAT"
        with_options = {} if request.param == "v7.3" else {"appendmat": False}
        WRITERS[request.param](path, variables, **with_options)
        return path

    return write


@pytest.fixture
def npz(tmp_path):
    def write(**variables):
        np.savez(tmp_path / "a.npz", **variables)
        return tmp_path / "a.npz"

    return write


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.uint8, np.int16, bool])
def test_matlab_versions_agree(mat, dtype):
    image = np.array([[1, 2, 3], [4, 5, 0]], dtype)
    assert_same(load_images(mat(A=image)), image[None])


def test_version_4(tmp_path, noise):
    image = noise(5, 5, dtype=float)
    savemat(tmp_path / "a.mat", {"A": image, "title": "text"}, format="4")
    assert_same(load_images(tmp_path / "a.mat"), image[None])


def test_a_double_stored_as_bytes_stays_a_double(tmp_path):
    savemat(path := tmp_path / "a.mat", {"A": np.uint8([[1, 2], [3, 4]])})
    data = bytearray(path.read_bytes())
    data[144] = 6  # The class becomes double, as when MATLAB packs small whole numbers.
    path.write_bytes(data)
    assert_same(load_images(path), np.array([[[1.0, 2], [3, 4]]]))


def test_an_unknown_storage_type_is_an_error_and_no_crash(tmp_path):
    savemat(path := tmp_path / "a.mat", {"A": np.eye(5)})
    data = bytearray(path.read_bytes())
    data[176] = 149
    path.write_bytes(data)
    with pytest.raises(ValueError, match="damaged"):
        load_images(path)


def test_row_orders(mat, npz):
    row, by_rows, by_columns = (
        np.arange(1, 7),
        [[1, 2, 3], [4, 5, 6]],
        [[1, 3, 5], [2, 4, 6]],
    )
    load = partial(load_images, image_shape=(2, 3))
    assert load(npz(x=row))[0].tolist() == by_rows
    assert load(npz(x=row), order="F")[0].tolist() == by_columns
    assert load(mat(x=row))[0].tolist() == by_columns
    assert load(mat(x=row), order="C")[0].tolist() == by_rows


def test_matlab_conventions(mat, noise):
    grey, colour = noise(6, 5, 5), noise(6, 5, 7, 3)
    rows = np.array([image.ravel("F") for image in grey])
    assert_same(load_images(mat(X=rows)), grey)
    assert_same(load_images(mat(X=rows.T), sample_axis=1), grey)
    assert_same(load_images(mat(X=rows.T), image_shape=(5, 5)), grey)
    assert_same(load_images(mat(X=rows.T, y=np.arange(6))), grey)
    assert_same(load_images(mat(X=np.dstack(grey))), grey)
    assert_same(load_images(mat(X=np.dstack(grey)[:, :, None])), grey)
    assert_same(load_images(mat(X=np.dstack(grey[:3])), sample_axis=-1), grey[:3])
    assert_same(load_images(mat(X=grey), sample_axis=0), grey)
    assert_same(load_images(mat(X=np.moveaxis(colour, 0, 3))), colour)
    assert_same(load_images(mat(X=colour[0])), colour[:1])
    rows = np.array([image.ravel("F") for image in colour])
    assert_same(load_images(mat(X=rows), image_shape=(5, 7, 3)), colour)


def test_numpy_conventions(npz, noise, tmp_path):
    grey, colour = noise(6, 5, 5), noise(6, 5, 7, 3)
    planar = np.moveaxis(colour, 3, 1)
    assert_same(load_images(npz(X=grey.reshape(6, -1))), grey)
    assert_same(load_images(npz(X=np.asfortranarray(grey))), grey)
    assert_same(load_images(npz(X=colour)), colour)
    assert_same(load_images(npz(X=colour[0])), colour[:1])
    assert_same(load_images(npz(X=planar)), colour)
    assert_same(
        load_images(npz(X=planar.reshape(6, -1)), image_shape=(3, 5, 7)), colour
    )
    assert_same(load_images(npz(X=grey.astype(">u2"))), grey.astype(np.uint16))
    np.save(tmp_path / "a.npy", square := noise(16, 16))
    assert_same(load_images(tmp_path / "a.npy"), square[None])


def test_cells_structs_and_text_labels(mat, noise):
    grey, colour = noise(5, 9), noise(6, 7, 3)
    path = mat(db={"train": {"x": cell(grey, colour), "y": cell("cat", "élan")}})
    assert list_variables(path) == {"db.train.x": (1, 2)}
    images, target, _ = load_dataset(path)
    assert_same(images[0], np.dstack([grey] * 3))
    assert_same(images[1], colour)
    assert target.tolist() == ["cat", "élan"]


def test_files_written_by_octave(octave, tmp_path):
    octave(
        "c = {magic(5), ones(6, 5)};"
        "names = ['one  '; 'three']; s = speye(3); z = 1i * magic(3); e = {};"
        "save -v7 v7.mat; save -v6 v6.mat; save text.mat"
    )
    for name in ("v6.mat", "v7.mat"):
        images, target, _ = load_dataset(tmp_path / name)
        assert images[0][0].tolist() == [17, 24, 1, 8, 15]
        assert_same(images[1], np.ones((6, 5)))
        assert target.tolist() == ["one", "three"]
    with pytest.raises(ValueError, match="save -v7"):
        load_images(tmp_path / "text.mat")


def test_labels_are_not_candidates(mat, noise):
    path = mat(fea=noise(6, 25), gnd=np.arange(6.0)[:, None], n=np.ones(1), note="text")
    assert list_variables(path) == {"fea": (6, 25)}
    assert_same(load_dataset(path).target, np.arange(6.0))


def test_one_hot_labels(npz, noise):
    assert_same(load_dataset(npz(X=noise(6, 25), Y=np.eye(6)), "Y").target, np.eye(6))


@pytest.mark.parametrize(
    ("shapes", "options", "message"),
    [
        ({"a": (6, 25), "b": (2, 25)}, {}, r"variable='a' \(6×25\), variable='b'"),
        ({"a": (6, 25), "y": (6,), "z": (6,)}, {}, r"target='y' \(6\), target='z'"),
        ({"a": (6, 25), "y": (5,)}, {"target": "y"}, "each of the 6 images"),
        ({"a": (6, 35)}, {}, r"=\(7, 5\), image_shape=\(5, 7\).*\(6, 35\) \(one image"),
        ({"a": (6, 75)}, {}, r"image_shape=\(5, 5, 3\)"),
        ({"a": (25, 6)}, {}, r"sample_axis=1 \(images of 5×5\)"),
        ({"a": (30, 40, 4)}, {}, r"image_shape=\(30, 40, 4\) \(one image"),
        ({"a": (6, 35)}, {"image_shape": (4, 4)}, r"not hold .*image_shape=\(7, 5\)"),
        ({"a": (6, 25)}, {"variable": "b"}, r"no variable 'b'. It has 'a' \(6×25\)"),
        ({"a": (6, 25)}, {"sample_axis": 2}, "no axis 2"),
        ({"a": (6, 25)}, {"order": "row"}, "order must be"),
        ({"a": (6, 25)}, {"image_shape": 5}, "image_shape must be"),
        ({"y": (6,)}, {}, "holds no images"),
    ],
)
def test_errors_list_the_choices(npz, shapes, options, message):
    path = npz(**{name: np.zeros(shape) for name, shape in shapes.items()})
    with pytest.raises(ValueError, match=message):
        load_dataset(path, **options)


def test_pickles_sparse_and_complex_arrays_are_refused(npz, tmp_path, noise):
    with pytest.raises(ValueError, match="pickled"):
        load_images(npz(X=cell(noise(5, 5), noise(6, 6))), "X")
    savemat(tmp_path / "a.mat", {"S": sparse.eye(5).tocsc(), "Z": 1j * np.eye(5)})
    for name in "SZ":
        with pytest.raises(ValueError, match="full array of real numbers"):
            load_images(tmp_path / "a.mat", name)


def test_hdf5_does_not_reach_into_other_files(tmp_path, noise):
    save_v73(other := tmp_path / "other.mat", {"A": noise(5, 5)})
    save_v73(path := tmp_path / "a.mat", {})
    with h5py.File(path, "r+") as file:
        file["link"] = h5py.ExternalLink(other, "A")
        raw = file.create_dataset("raw", (5, 5), "u1", external=[(other, 0, 25)])
        raw.attrs["MATLAB_class"] = np.bytes_("uint8")
    assert list_variables(path) == {}


def test_huge_arrays_are_refused_from_their_headers(tmp_path):
    with open(tmp_path / "a.npy", "wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**5, 10**5)}
        np.lib.format.write_array_header_1_0(file, header)
    save_v73(tmp_path / "v73.mat", {})
    with h5py.File(tmp_path / "v73.mat", "r+") as file:
        node = file.create_dataset("A", (10**5, 10**5), "f8", chunks=True)
        node.attrs["MATLAB_class"] = np.bytes_("double")
    for name, value, shape in [
        ("matrix.mat", np.ones((5, 7)), (5, 7)),
        ("in a cell.mat", cell(np.ones((5, 7))), (5, 7)),
        ("cells.mat", cell(*np.ones((3, 5, 7))), (1, 3)),
    ]:
        savemat(path := tmp_path / name, {"A": value})
        sizes = struct.pack("=2i", *shape), struct.pack("=2i", 10**5, 10**5)
        path.write_bytes(path.read_bytes().replace(*sizes))
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="the limit is"):
            load_images(path)


@pytest.mark.parametrize("share", [0, 0.05, 0.5, 0.95])
def test_a_truncated_file_is_named(mat, npz, noise, share):
    for path in mat(X=noise(60, 25)), npz(X=noise(60, 25)):
        path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
        with pytest.raises(ValueError, match=path.name):
            load_images(path)


@pytest.mark.parametrize(("shape", "side"), [((768, 1024), 32), ((600, 400), 20)])
def test_a_photograph_is_not_cut_into_rows_unasked(mat, npz, shape, side):
    matrix, rows = np.zeros(shape, np.uint8), (shape[0], side, side)
    axes = {"y": np.arange(shape[0]), "x": np.arange(shape[1])}
    for write in mat, npz:
        for others in {}, axes:
            with pytest.raises(ValueError, match=rf"\({side}, {side}\).*one image"):
                load_images(write(A=matrix, **others))
        assert (
            load_images(path := write(A=matrix), image_shape=shape).shape[1:] == shape
        )
        for hint in {"order": "C"}, {"sample_axis": 0}, {"image_shape": rows[1:]}:
            assert load_images(path, **hint).shape == rows
        assert load_images(write(A=matrix, y=axes["y"])).shape == rows
        assert len(load_images(write(A=matrix[:165]))) == 165


@pytest.mark.parametrize("channels", [(), (3,)])
def test_labels_show_which_end_counts_the_images(mat, npz, noise, channels):
    images, y = noise(20, 18, 18, *channels), np.arange(20)
    assert_same(load_dataset(mat(X=images, y=y)).images, images)
    assert_same(load_dataset(npz(X=np.moveaxis(images, 0, -1), y=y)).images, images)


def test_a_stack_in_the_other_programs_layout_is_not_misread(mat, npz, noise):
    images = noise(20, 18, 18, 3)
    for path in mat(X=images), npz(X=np.moveaxis(images, 0, -1)):
        with pytest.raises(ValueError, match=r"sample_axis=\d \(20 images"):
            load_images(path)


def test_a_stack_turns_grey_as_its_images_do(npz, noise):
    images = noise(30, 40, 50, 3)
    expected = images @ [0.2125, 0.7154, 0.0721]
    np.testing.assert_allclose(
        load_images(npz(X=images), as_gray=True), expected, atol=0.51
    )


def tiles(count):
    """Return unrelated 16×16 crops of a photograph."""
    corners = np.random.default_rng(0).integers(0, 496, (count, 2))
    photograph = camera()
    return np.array([photograph[y : y + 16, x : x + 16] for y, x in corners])


@pytest.mark.parametrize("shape", [(240, 400), (100, 144), (500, 64)])
def test_the_pixels_show_that_a_matrix_is_no_set_of_rows(mat, npz, shape):
    for write in mat, npz:
        with pytest.raises(ValueError, match="one image"):
            load_images(write(A=camera()[: shape[0], -shape[1] :]))


def test_as_many_images_as_pixels_are_not_one_image(npz):
    rows = tiles(256).reshape(256, 256)
    with pytest.raises(ValueError, match=r"image_shape=\(16, 16\)"):
        load_images(npz(X=rows))
    assert len(load_images(npz(X=rows[:200]))) == 200
    assert len(load_images(npz(X=camera()[:256, :256]))) == 1


def test_flat_images_by_example_and_class(mat, npz):
    images = tiles(3000)
    columns = np.array([image.ravel("F") for image in images]).T
    path = mat(data=columns.reshape(256, 300, 10, order="F"))
    with pytest.raises(ValueError, match=r"image_shape=\(16, 16\) \(3000 images"):
        load_images(path)
    assert_same(load_images(path, image_shape=(16, 16)), images)
    path = npz(X=images.reshape(10, 300, 256))
    with pytest.raises(ValueError, match="several ways"):
        load_images(path)
    assert_same(load_images(path, image_shape=(16, 16)), images)


def test_the_pixels_show_a_stack_in_the_other_programs_layout(mat):
    with pytest.raises(ValueError, match=r"sample_axis=0 \(200 images"):
        load_images(mat(X=tiles(200)))
    assert len(load_images(mat(X=np.dstack([camera()[:256, :300]] * 10)))) == 10


@pytest.mark.parametrize("shape", [(64, 64, 40), (120, 160, 8), (64, 80, 2)])
def test_a_smooth_cube_is_not_cut_into_strips(mat, npz, shape):
    height, width, n_bands = shape
    cube = np.dstack([camera()[100:, 200:][:height, :width]] * n_bands)
    for path in npz(X=cube), mat(X=cube.T):
        with pytest.raises(ValueError, match="several ways"):
            load_images(path)


@pytest.mark.parametrize(("dtype", "first"), [(float, 1), (np.uint8, 0)])
def test_indexed_colour(mat, noise, dtype, first):
    indices, colours = noise(20, 36) % 8, noise(8, 3, dtype=float)
    path = mat(X=(indices + first).astype(dtype), map=colours)
    assert_same(load_images(path), colours[indices][None])
    assert_same(load_images(path, "X"), colours[indices][None])


def test_each_indexed_image_takes_its_own_colours(mat, noise):
    indices, colours = noise(20, 36) % 8, noise(8, 3, dtype=float)
    path = mat(X=indices, map=colours, X2=indices, map2=colours[::-1])
    assert list(list_variables(path)) == ["X", "X2"]
    assert_same(load_images(path, "X"), colours[indices][None])
    assert_same(load_images(path, "X2"), colours[::-1][indices][None])
    assert list(list_variables(mat(X=indices, map2=colours))) == ["X", "map2"]


def test_octaves_accented_labels(octave, tmp_path):
    octave("A = ones(5, 6, 1, 3); y = char('café', 'été', 'ü'); save -v7 a.mat")
    assert load_dataset(tmp_path / "a.mat").target.tolist() == ["café", "été", "ü"]


@pytest.mark.parametrize("sigma", [0, 20])
@pytest.mark.parametrize(
    "picture",
    [coins(), coins().T, coffee()[..., 1], camera()[100:190, 180:300], text()],
)
def test_a_picture_whose_rows_are_no_squares_is_one_image(mat, npz, picture, sigma):
    picture = picture + np.random.default_rng(0).normal(0, sigma, picture.shape)
    for write in mat, npz:
        assert_same(load_images(write(A=picture)), picture[None])


@pytest.mark.parametrize("step", [0, 1, 37])
@pytest.mark.parametrize("source", [camera(), coffee()])
def test_flattened_frames_are_not_one_picture(npz, source, step):
    corners = 100 + np.arange(300) * step % 250
    frames = np.array([source[y : y + 24, 200:220].ravel() for y in corners])
    for matrix in frames, frames.T:
        with pytest.raises(ValueError, match="several ways"):
            load_images(npz(X=matrix))
