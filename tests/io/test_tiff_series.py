"""Which pages of a TIFF are images, and how they form volumes."""

import re
from functools import partial
from itertools import permutations

import numpy as np
import pytest
import tifffile

from skpatchcode.cli import main
from skpatchcode.io import load_images, read_stacks, save_images, write_stacks

assert_same = partial(np.testing.assert_array_equal, strict=True)
TILED = {"tile": (16, 16), "photometric": "rgb"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def edit_description(path, edit):
    tifffile.tiffcomment(path, edit(tifffile.tiffcomment(path)).encode())


@pytest.mark.parametrize("axes", ["TZYXS", "ZTYXS", "TZSYX"])
def test_an_rgb_ome_file_gives_a_volume_per_time(path, noise, axes):
    volumes = noise(2, 5, 6, 7, 3)
    stored = np.einsum(f"TZYXS->{axes}", volumes)
    tifffile.imwrite(path, stored, ome=True, photometric="rgb", metadata={"axes": axes})
    assert_same(load_images(path, n_axes=3), volumes)


@pytest.mark.parametrize("kind", [{"ome": True}, {}])
@pytest.mark.parametrize("order", list(map("".join, permutations("TZC"))))
def test_each_position_gives_its_own_volumes(path, noise, order, kind):
    positions = noise(3, 2, 5, 6, 7, 2)
    with tifffile.TiffWriter(path, **kind) as tiff:
        for position in np.einsum(f"PTZYXC->P{order}YX", positions):
            tiff.write(position, metadata={"axes": f"{order}YX"})
    assert_same(load_images(path, n_axes=3), positions.reshape(6, 5, 6, 7, 2))


def test_positions_may_differ_in_size(path, noise):
    volumes = [noise(5, 6, 7), noise(2, 8, 9)]
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for volume in volumes:
            tiff.write(volume, metadata={"axes": "ZYX"})
    for loaded, volume in zip(load_images(path, n_axes=3), volumes, strict=True):
        assert_same(loaded, volume)


def test_ome_planes_in_another_order_keep_it_when_written_back(path, noise):
    volume, out = noise(5, 16, 16), path.with_name("out.tif")
    tifffile.imwrite(path, volume[::-1], ome=True, metadata={"axes": "ZYX"})
    planes = "".join(f'<TiffData IFD="{4 - z}" FirstZ="{z}"/>' for z in range(5))
    edit_description(path, partial(re.sub, "<TiffData[^>]*/>", planes))
    assert_same(load_images(path, n_axes=3), volume[None])
    assert main(["denoise", str(path), "-o", str(out), "--sigma", "0"]) == 0
    assert_same(load_images(out, n_axes=3), volume[None])


def test_the_files_that_ome_metadata_names_are_not_read(path, noise):
    own, other = noise(2, 5, 2, 6, 7)
    tifffile.imwrite(path.with_name("b.tif"), other, compression="zlib")
    tifffile.imwrite(path, own, ome=True, metadata={"axes": "ZCYX"})
    link = '<TiffData PlaneCount="10"><UUID FileName="b.tif">urn:b</UUID></TiffData>'

    def add_position(xml):
        image = re.search("<Image .*</Image>", xml)[0]
        return xml.replace(image, re.sub("<TiffData[^>]*/>", link, image) + image)

    edit_description(path, add_position)
    assert np.array_equal(tifffile.imread(path), other)
    assert_same(load_images(path, n_axes=3), np.moveaxis(own, 1, -1)[None])


@pytest.mark.parametrize(
    "edit", [('SizeZ="5"', 'SizeZ="9"'), ('SizeZ="5"', 'SizeZ="2"'), ("SizeZ", "Z")]
)
def test_the_pages_overrule_wrong_ome_metadata(path, noise, edit):
    tifffile.imwrite(path, pages := noise(5, 6, 7), ome=True, metadata={"axes": "ZYX"})
    edit_description(path, lambda xml: xml.replace(*edit))
    assert_same(load_images(path), pages)


@pytest.mark.parametrize("tile", [(16, 16), None])
@pytest.mark.parametrize(
    "scanner",
    [{"description": "Aperio Image Library v12"}, {"software": "PerkinElmer-QPI"}],
)
def test_a_slide_is_its_full_level(path, noise, scanner, tile):
    scan, options = noise(128, 192, 3), {"metadata": None, **scanner}
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(scan, tile=tile, **options)
        tiff.write(scan[::8, ::8], **options)
        for step in 2, 4:
            tiff.write(scan[::step, ::step], tile=tile, **options)
        for label_or_macro in noise(20, 20, 3), noise(20, 50, 3):
            tiff.write(label_or_macro, **options)
    assert_same(load_images(path), scan[None])


@pytest.mark.parametrize("subfiletype", [0, 1])
@pytest.mark.parametrize("subifds", [None, 2])
def test_a_tiled_pyramid_is_its_full_level(path, noise, subifds, subfiletype):
    scan, options = noise(128, 192, 3), {"metadata": None, **TILED}
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(scan, subifds=subifds, **options)
        for step in 2, 4:
            tiff.write(scan[::step, ::step], subfiletype=subfiletype, **options)
    assert_same(load_images(path), scan[None])


def test_a_tiled_page_of_half_the_size_is_kept(path, noise):
    pages = [noise(128, 192, 3), noise(64, 96, 3)]
    with tifffile.TiffWriter(path) as tiff:
        for page in pages:
            tiff.write(page, metadata=None, **TILED)
    for image, page in zip(load_images(path), pages, strict=True):
        assert_same(image, page)


def test_no_data_is_not_written_as_black(path, tmp_path):
    save_images(path, [np.where(np.eye(9), np.nan, 5)], dtype="i2", nodata=-9999)
    with pytest.raises(ValueError, match="cannot mark the no-data"):
        write_stacks(tmp_path / "a.png", read_stacks(path))


@pytest.mark.parametrize("kind", [{"ome": True}, {}])
def test_a_pyramid_of_volumes_comes_without_its_label(path, noise, kind):
    volumes = noise(2, 5, 32, 48, 3)
    with tifffile.TiffWriter(path, **kind) as tiff:
        tiff.write(volumes, subifds=1, metadata={"axes": "TZYXS"}, **TILED)
        tiff.write(volumes[:, :, ::2, ::2], subfiletype=1, **TILED)
        for name in "label image", "Thumbnail":
            tiff.write(noise(9, 9, 3), metadata={"Name": name, "name": name})
    assert_same(load_images(path, n_axes=3), volumes)


def test_an_image_named_label_is_kept_outside_a_slide(path, noise):
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for name, image in zip(["cells", "label"], pair := noise(2, 6, 7), strict=True):
            tiff.write(image, metadata={"Name": name})
    assert_same(load_images(path), pair)


@pytest.mark.parametrize("bigtiff", [False, True])
@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("ome", [False, True])
def test_a_file_cut_at_any_page_is_an_error(path, noise, bigtiff, byteorder, ome):
    with tifffile.TiffWriter(path, bigtiff=bigtiff, byteorder=byteorder, ome=ome) as t:
        for page in noise(10, 6, 7):
            t.write(page, metadata={} if ome else None)
    with tifffile.TiffFile(path) as tiff:
        starts = [(page.offset, page.dataoffsets[0]) for page in tiff.pages]
    whole = path.read_bytes()
    for end in np.add.outer(starts, [0, 9]).flat:
        path.write_bytes(whole[:end])
        with pytest.raises(ValueError, match=r"a\.tif"):
            load_images(path)
