"""The page, driven in Chromium as a user would."""

import io
import re
import time
from itertools import combinations

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from playwright.sync_api import expect
from scipy.io import loadmat, savemat
from skimage import data
from sklearn.pipeline import make_pipeline

from skpatchcode import (
    DCTDictionary,
    InterestPointDetector,
    LaplacianPreprocessor,
    PatchChopper,
    RandomPatchDictionary,
    SparseDenoiser,
    SparseInpainter,
    make_codec,
)
from skpatchcode.io import load_codes
from skpatchcode.metrics import evaluate_codec
from skpatchcode.plotting import to_picture

# Six 64×64 images: the page tests on two.
IMAGES = data.camera()[96:160, 64:448].reshape(64, 6, 64).swapaxes(0, 1)
TEST, TRAIN = IMAGES[:2], IMAGES[2:]


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()


def choose(page, group, option):
    buttons = page.get_by_role("group", name=group, exact=True)
    buttons.get_by_role("button", name=option, exact=True).click()


def select(page, label, option):
    page.locator(".q-select", has_text=label).click()
    page.get_by_role("option", name=option).click()


def type_in(page, label, value):
    page.get_by_role("spinbutton", name=label).fill(str(value))


def upload(page, *paths):
    open_tab(page, "Data")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Browse").click()
    chooser.value.set_files(paths)


def open_images(page, folder):
    np.save(folder / "six.npy", IMAGES)
    upload(page, folder / "six.npy")
    expect(page.get_by_text("six · 6 grey images")).to_be_visible()
    open_tab(page, "Codec")
    expect(page.get_by_test_id("n_patches")).to_contain_text("all 2: 128")


def expect_stale(page, count):
    expect(page.locator(".stale:visible")).to_have_count(count)


def download(page, suffix, folder):
    with page.expect_download() as event:
        page.get_by_role("button", name=f"Save {suffix}").click()
    path = folder / event.value.suggested_filename
    event.value.save_as(path)
    return path


def picture(page, name, size=64):
    url = page.get_by_alt_text(name, exact=True).evaluate("image => image.src")
    pixels = np.asarray(Image.open(io.BytesIO(page.request.get(url).body())))
    return pixels[:: len(pixels) // size, :: len(pixels) // size]


def draw_atoms(*steps, **options):
    dictionary = RandomPatchDictionary(**{"random_state": 0} | options)
    return make_pipeline(*steps, dictionary).fit(TRAIN)[-1].components_


def expect_statistics(page, codec, shown=0):
    one, both = evaluate_codec(codec, [TEST[shown]]), evaluate_codec(codec, TEST)
    assert one.compression_ratio > 0
    formats = {
        "snr": "{:.2f} dB",
        "snrl": "{:.2f} dB",
        "compression_ratio": "{:.2%}",
        "storage_ratio": "{:.2%}",
        "bits_per_pixel": "{:.3f}",
        "rank": "{:,}",
        "n_patches": "{:,}",
    }
    for name, form in formats.items():
        value, pooled = (form.format(getattr(each, name)) for each in (one, both))
        expect(page.get_by_test_id(name).locator(".value, .note")).to_have_text(
            [value, f"all 2: {pooled}"]
        )
    expect(page.get_by_test_id("time")).to_contain_text(" ms")
    rebuilt = to_picture(one.rebuilt[0], like=TEST[shown])
    assert_allclose(picture(page, "Reconstruction"), rebuilt, atol=1)
    return both


def test_from_a_mat_file_to_saved_codes(page, tmp_path):
    expect(page.get_by_test_id("n_patches").locator(".value")).to_have_text("4,096")
    path = tmp_path / "row major.mat"
    savemat(path, {"rows": IMAGES.reshape(6, -1), "noise": np.ones((70, 400))})
    upload(page, path)
    expect(page.get_by_text("noise · 70 grey images, 20×20")).to_be_visible()
    select(page, "Variable", "rows (6×4096)")
    expect(page.get_by_text("rows · 6 grey images, 64×64")).to_be_visible()
    assert_array_equal(picture(page, "Image 1"), to_picture(IMAGES[0].T))
    on_its_side = page.get_by_alt_text("Image 1").get_attribute("src")
    choose(page, "Row order", "Row-major")
    expect(page.get_by_alt_text("Image 1")).not_to_have_attribute("src", on_its_side)
    assert_array_equal(picture(page, "Image 1"), to_picture(IMAGES[0]))

    open_tab(page, "Codec")
    type_in(page, "Samples", 100)
    atoms = draw_atoms(PatchChopper(), n_components=100)
    for title, encoder, fields in [
        ("Soft threshold", "threshold", {"Alpha": ("alpha", 35)}),
        (
            "Sparse coding",
            "cg",
            {
                "Lambda": ("l1_penalty", 12),
                "Tolerance": ("tol", 0.001),
                "Dumping factor": ("dumping_factor", 0.05),
            },
        ),
        (
            "OMP",
            "omp",
            {
                "Max iterations": ("n_nonzero_coefs", 7),
                "Tolerance": ("max_relative_residual", 0.3),
            },
        ),
    ]:
        choose(page, "Encoder", title)
        expect(page.get_by_text(f"{title}, 8×8 grid, 100").first).to_be_visible()
        for label, (_, value) in fields.items():
            type_in(page, label, value)
        options = dict(fields.values())
        codec = make_codec(encoder, dictionary=atoms, **options).fit(TRAIN)
        report = expect_statistics(page, codec)
        codes, saved_codec = load_codes(download(page, ".spc", tmp_path))
        assert_allclose(saved_codec.inverse_transform(codes), report.rebuilt, atol=0.01)
    expect(page.locator(".legend")).to_contain_text("Soft threshold, Samples = 100")
    mat = loadmat(download(page, ".mat", tmp_path), spmatrix=False)
    exported = mat["codes"].toarray()
    assert_allclose(exported.T, report.codes.data.toarray(), atol=0.01)

    # The rest of the paper's controls, held back until Create.
    page.get_by_role("switch", name="Follow the controls").click()
    choose(page, "Method", "Contrast")
    page.get_by_role("switch", name="Reduce redundancy").click()
    type_in(page, "Reduce to", 40)
    choose(page, "Chopping", "Contrast")
    type_in(page, "Decay size", 4)
    type_in(page, "Threshold", 0.2)
    page.get_by_role("switch", name="Use Laplacian").click()
    select(page, "Test image", "Image 2")
    page.get_by_role("switch", name="Patches").click()
    expect_statistics(page, codec, shown=1)
    page.get_by_role("button", name="Create").click()
    steps = LaplacianPreprocessor(), PatchChopper(method="contrast")
    codec = make_codec(
        laplacian=True,
        chopper=PatchChopper(method="contrast", decay=4, threshold=0.2),
        dictionary=draw_atoms(
            *steps, n_components=40, n_candidates=100, random_state=1
        ),
        **options,
    )
    report = expect_statistics(page, codec.fit(TRAIN), shown=1)
    outlines = page.locator(".frame path").first.get_attribute("d")
    top, left = report.codes[1].positions[0]
    assert outlines.startswith(f"M{left} {top}h8v8")
    assert outlines.count("M") == len(report.codes[1].positions)

    open_tab(page, "Interest points")
    (points,) = InterestPointDetector().transform(IMAGES[:1])
    type_in(page, "Most points", 3)
    expect(page.get_by_text(f"strongest 3 of {len(points)} found")).to_be_visible()
    rings = page.locator(".frame path").first.get_attribute("d")
    assert rings.startswith(f"M{points[0, 1] + 0.5} {points[0, 0] + 0.5}")


def test_bad_files_are_explained_and_names_stay_text(page, tmp_path, monkeypatch):
    (tmp_path / "broken.mat").write_bytes(b"not MATLAB")
    upload(page, tmp_path / "broken.mat")
    notice = page.locator(".notice:visible")
    expect(notice).to_contain_text("broken.mat")
    assert "skpatchcode-" not in notice.inner_text()

    name = "<b>it's ``` {{ 1 + 1 }} é"
    np.savez(tmp_path / "<b>it's.npz", **{name: IMAGES[:, :40, :50].reshape(6, -1)})
    upload(page, tmp_path / "<b>it's.npz")
    expect(notice).to_contain_text("Image shape = 40 × 50")
    page.get_by_label("Image shape").fill("40 x 50")
    expect(page.get_by_text(f"<b>it's.npz: {name} · 6 grey images")).to_be_visible()

    open_tab(page, "Codec")
    expect(notice).to_contain_text("Only 140 usable patches for 256 atoms")
    expect(page.get_by_text("OMP, 8×8 grid, 140 atoms")).to_be_visible()
    type_in(page, "Samples", 50)
    page.get_by_role("slider", name="Max iterations").press("ArrowRight")
    expect(page.get_by_role("spinbutton", name="Max iterations")).to_have_value("5")
    expect(page.get_by_text("50 from 4 other images")).to_be_visible()
    expect(notice).to_have_count(0)

    open_tab(page, "Python")
    expect(page.locator(".script")).to_contain_text(repr(name))
    expect(page.locator("b")).to_have_count(0)
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_text("Copied")).to_be_visible()
    monkeypatch.chdir(tmp_path)
    exec(page.evaluate("navigator.clipboard.readText()"), namespace := {})
    open_tab(page, "Codec")
    expect(page.get_by_test_id("snr")).to_contain_text(
        f"all 2: {namespace['report'].snr:.2f} dB"
    )

    for i, size in enumerate([5, 30]):
        Image.fromarray(IMAGES[i, :size]).save(tmp_path / f"{i}.png")
    upload(page, tmp_path / "0.png", tmp_path / "broken.mat")
    expect(notice).to_contain_text("Upload broken.mat on its own")
    upload(page, tmp_path / "0.png", tmp_path / "1.png")
    expect(page.get_by_text("2 grey images, mixed sizes")).to_be_visible()
    expect(page.get_by_text("Change the row order")).to_have_count(0)
    open_tab(page, "Codec")
    expect(notice).to_have_text(
        "Image 1 is 5×64, smaller than the 8×8 patch. Lower Patch size."
    )
    expect(page.get_by_role("button", name="Save .mat")).to_be_disabled()
    type_in(page, "Patch size", 32)
    expect(notice).to_contain_text("Image 2 is 30×64")
    type_in(page, "Patch size", 4)
    expect(page.get_by_role("button", name="Save .mat")).to_be_enabled()


def test_a_slow_run_is_abandoned(page, server):
    def seconds_until(note, action):
        start = time.monotonic()
        action()
        page.get_by_text(note).wait_for()
        return time.monotonic() - start

    def use_omp():
        choose(page, "Encoder", "OMP")

    def keep_busy():
        choose(page, "Encoder", "Sparse coding")
        expect(page.get_by_role("status")).to_have_text(re.compile(r"Encoding… [1-9]"))

    choose(page, "Encoder", "Sparse coding")
    type_in(page, "Max steps", 1)
    choose(page, "Solver", "As printed")
    # This also shows that the slow solver is compiled.
    expect(page.locator(".notice:visible")).to_contain_text("within Max steps = 1.")
    page.get_by_role("switch", name="Follow the controls").click()
    type_in(page, "Samples", 2048)
    type_in(page, "Max steps", 20_000)
    type_in(page, "Tolerance", 1e-6)
    use_omp()
    alone = seconds_until(
        "OMP, 8×8 grid, 2,048", page.get_by_role("button", name="Encode").click
    )
    page.get_by_role("switch", name="Follow the controls").click()

    keep_busy()
    type_in(page, "Samples", 2047)
    page.wait_for_timeout(1000)
    seconds = seconds_until("OMP, 8×8 grid, 2,047", use_omp)
    # On a loaded machine, the same result takes longer with nothing in its way too.
    assert seconds < max(2, 3 * alone)
    keep_busy()
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_role("status")).to_have_text("Ready")
    expect_stale(page, 1)
    page.get_by_role("button", name="Encode").click()
    expect(page.get_by_role("status")).to_contain_text("Encoding")
    page.close()

    # Each of the three runs would have minutes to go, and keep using the CPU.
    process = psutil.Process(server.pid)
    assert any(process.cpu_percent(interval=1) < 5 for _ in range(10))


def test_a_failed_upload_keeps_the_work(page, tmp_path):
    open_images(page, tmp_path)
    type_in(page, "Max iterations", 9)
    type_in(page, "Samples", 100)
    codec = make_codec(
        dictionary=draw_atoms(PatchChopper(), n_components=100),
        n_nonzero_coefs=9,
        max_relative_residual=0.1,
    ).fit(TRAIN)
    expect_statistics(page, codec)
    notice, whole = page.locator(".notice:visible"), tmp_path / "whole.jpg"
    Image.fromarray(data.camera()).save(whole)
    (tmp_path / "cut.jpg").write_bytes(whole.read_bytes()[:2000])
    upload(page, tmp_path / "cut.jpg")
    expect(notice).to_contain_text(re.compile("^cut.jpg cannot be read"))
    upload(
        page,
        *({"name": f"{i}.png", "mimeType": "", "buffer": b"0"} for i in range(1001)),
    )
    expect(notice).to_contain_text("Nothing was uploaded")
    page.route("**/upload/*", lambda route: route.abort(), times=1)
    upload(page, whole)
    expect(notice).to_contain_text("cut off")

    # The earlier upload is still there to be read.
    page.get_by_label("Image shape").fill("64 x 7")
    expect(notice).to_contain_text("Axis that counts images = Last (64 images)")
    page.get_by_label("Image shape").fill("")
    expect(notice).to_have_count(0)
    open_tab(page, "Codec")
    expect_statistics(page, codec)
    expect_stale(page, 0)

    (tmp_path / "notes.pdf").write_bytes(b"%PDF")
    upload(page, whole, tmp_path / "notes.pdf")
    expect(notice).to_have_text("Left out, as hidden or not pictures: notes.pdf.")
    expect(page.get_by_text("1 grey image, 512×512")).to_be_visible()


def test_stale_results_are_marked(page, tmp_path):
    open_images(page, tmp_path)
    save, snr = page.get_by_role("button", name="Save .mat"), page.get_by_test_id("snr")
    page.get_by_role("switch", name="Follow the controls").click()
    before = snr.inner_text()
    type_in(page, "Max iterations", 9)
    expect(snr.locator(".value")).to_have_css("opacity", "0.3")
    expect(save).to_be_disabled()
    open_tab(page, "Python")
    expect(page.locator(".script.stale")).to_contain_text("n_nonzero_coefs=4")
    open_tab(page, "Codec")
    type_in(page, "Max iterations", 4)
    expect_stale(page, 0)
    assert snr.inner_text() == before

    choose(page, "Atoms", "DCT")
    choose(page, "Limit", "Budget")
    page.get_by_role("switch", name="Quantize").click()
    select(page, "Test image", "Image 2")
    expect(page.get_by_text("Image 2, 64×64")).to_be_visible()
    expect_stale(page, 1)
    page.get_by_role("button", name="Encode").click()
    expect_stale(page, 0)
    options = {"compression_ratio": 0.05, "quantize": True}
    codec = make_codec(dictionary=DCTDictionary(None), **options).fit(TRAIN)
    report = expect_statistics(page, codec, shown=1)
    codes, saved_codec = load_codes(download(page, ".spc", tmp_path))
    assert_allclose(saved_codec.inverse_transform(codes), report.rebuilt, atol=0.01)


def test_settings_stay_and_show_what_is_used(page, tmp_path):
    def field(label):
        return page.get_by_role("spinbutton", name=label)

    savemat(tmp_path / "sideways.mat", {"faces": IMAGES.T})
    upload(page, tmp_path / "sideways.mat")
    expect(page.get_by_text("faces · 6 grey images")).to_be_visible()
    open_tab(page, "Codec")
    type_in(page, "Max iterations", 12)
    type_in(page, "Patch size", 3)
    expect(field("Max iterations")).to_have_value("9")
    field("Patch size").fill("")
    field("Patch size").press_sequentially("16", delay=700)
    expect(page.get_by_text("OMP, 16×16 grid")).to_be_visible()
    expect(field("Max iterations")).to_have_value("12")
    type_in(page, "Samples", 5000)
    expect(field("Samples")).to_have_value("2048")
    type_in(page, "Samples", 0)
    field("Samples").press("Enter")
    expect(field("Samples")).to_have_value("1")
    type_in(page, "Test images", 3)
    choose(page, "Encoder", "Soft threshold")
    type_in(page, "Alpha", 33)

    open_tab(page, "Data")
    on_its_side = page.get_by_alt_text("Image 1").get_attribute("src")
    choose(page, "Row order", "Row-major")
    expect(page.get_by_alt_text("Image 1")).not_to_have_attribute("src", on_its_side)
    assert_array_equal(picture(page, "Image 1"), to_picture(IMAGES[0]))
    open_tab(page, "Codec")
    expect_stale(page, 0)
    assert_array_equal(picture(page, "Original"), to_picture(IMAGES[0]))
    expect(field("Test images")).to_have_value("3")
    expect(field("Alpha")).to_have_value("33")


def test_the_layout_and_the_chart(page, tmp_path):
    def boxes(selector):
        return [each.bounding_box() for each in page.locator(selector).all()]

    def overlap(a, b):
        return all(
            a[at] + 1 < b[at] + b[side] and b[at] + 1 < a[at] + a[side]
            for at, side in [("x", "width"), ("y", "height")]
        )

    open_images(page, tmp_path)
    names = page.locator(".legend > *")
    for count, encoder in enumerate(["Soft threshold", "Sparse coding"], 2):
        choose(page, "Encoder", encoder)
        expect(names).to_have_count(count)
    for width in 960, 1200, 1366:
        page.set_viewport_size({"width": width, "height": 700})
        page.screenshot(path=tmp_path / f"{width}.png")
        cards = boxes(".outcome .card")
        assert len(cards) == 12
        assert not any(overlap(*pair) for pair in combinations(cards, 2))
        assert all(box["x"] + box["width"] <= width for box in cards)
        assert page.locator(".top, .tiles .card, .curve").evaluate_all(
            "all => all.every(each => each.scrollWidth <= each.clientWidth)"
        )
        assert min(box["height"] for box in boxes(".frame, .nicegui-echart")) > 200

    page.get_by_role("button", name="Enlarge Runs").click()
    page.wait_for_function("document.querySelector('.curve svg').clientHeight > 400")
    page.locator('.curve path[stroke="#f08c00"][fill="#fff"]').click(force=True)
    expect(names).to_have_text(["OMP", "Sparse coding"])
    page.keyboard.press("Escape")

    (small, _) = boxes(".pictures img")
    page.locator(".frame").first.click()
    page.locator(".frame").first.hover()
    page.mouse.wheel(0, -100)
    expect(page.locator("[data-zoomed]")).to_have_count(1)
    left, right = boxes(".pictures img")
    assert left["height"] == right["height"] > 2 * small["height"]
    assert left["y"] == right["y"] < boxes(".pictures .frame")[0]["y"]


@pytest.mark.parametrize("task", ["Denoise", "Inpaint"])
def test_restoring(page, tmp_path, task):
    image = np.maximum(IMAGES[2], 1)
    image[20:23, 10:50] = 0
    Image.fromarray(image).save(tmp_path / "scratched.png")
    upload(page, tmp_path / "scratched.png")
    expect(page.get_by_text("1 grey image, 64×64")).to_be_visible()
    open_tab(page, "Restore")
    choose(page, "Task", task)
    if task == "Denoise":
        type_in(page, "Standard deviation", 20)
        noisy = image + np.random.default_rng(0).normal(0, 20, image.shape)
        denoiser = SparseDenoiser(random_state=0).fit([noisy])
        note = f"PSNR {denoiser.score([noisy], [image]):.2f} dB"
        (expected,) = denoiser.transform([noisy])
    else:
        choose(page, "Missing pixels", "Black")
        note = "2.9% missing"
        holed = np.where(image == 0, np.nan, image)
        (expected,) = SparseInpainter().fit_transform([holed])
    expect(page.get_by_text(note)).to_be_visible()
    saved = np.asarray(Image.open(download(page, ".png", tmp_path)))
    assert_allclose(saved, expected.clip(0, 255), atol=0.51)
