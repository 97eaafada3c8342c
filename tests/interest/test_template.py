import numpy as np
import pytest
from scipy import ndimage
from skimage import color, data, feature

from skpatchcode.interest import (
    InterestPointDetector,
    _template_bounds,
    _template_search,
    locate_template,
)


def brute_force(scene, template):
    """Return the Pearson correlation of every window, over the values known in both."""
    scene, template = np.atleast_3d(1.0 * scene, 1.0 * template)
    x = np.lib.stride_tricks.sliding_window_view(scene, template.shape)[:, :, 0]
    x = np.ma.masked_invalid(x + 0 * template).reshape(*x.shape[:2], -1)
    y = 0 * x + np.nan_to_num(template).ravel()
    x, y = (v - v.mean(axis=2, keepdims=True) for v in (x, y))
    scores = (x * y).sum(axis=2) / np.ma.sqrt((x * x).sum(axis=2) * (y * y).sum(axis=2))
    return scores.filled(0) * (x.count(axis=2) >= 0.3 * np.isfinite(template).sum())


@pytest.mark.parametrize("seed", range(48))
def test_the_default_is_the_true_maximum(seed, monkeypatch):
    monkeypatch.setattr(_template_bounds, "_TILE", 16)
    rng = np.random.default_rng(seed)
    channels = rng.choice([1, 3, 5])
    scene = rng.integers(0, rng.choice([2, 256]), (30, 41, channels)).astype(float)
    template = rng.normal(size=(*rng.integers(4, 12, 2), channels))
    scene[:15, :20] = 1
    scene[20:, 30:] += rng.choice([0, 60000])
    scene[25, 5] = rng.choice([0, 1e9, -1e30])
    if seed % 2:
        template[rng.random(template.shape[:2]) < 0.3] = np.nan
    if seed % 3 == 0:
        scene[rng.random(scene.shape[:2]) < 0.1] = scene[:12, 25:] = np.nan
    expected = brute_force(scene, template)
    match = locate_template(scene.astype(rng.choice(["f4", "f8"])), template)
    assert match.correlation == pytest.approx(expected.max(), abs=1e-9)
    assert expected[match.position] == pytest.approx(expected.max(), abs=1e-9)


@pytest.mark.parametrize(
    "name", ["page", "camera", "coins", "moon", "text", "chelsea", "horse"]
)
def test_exact_crops_are_found_in_flat_areas_and_on_a_16_bit_offset(name):
    image, rng = getattr(data, name)()[:300, :384], np.random.default_rng(0)
    for scene in (image, image + np.uint16(65000)):
        for top, left in rng.integers(0, np.subtract(image.shape[:2], 64), (10, 2)):
            crop = scene[top : top + 32, left : left + 64]
            if crop.min() < crop.max():
                (row, column), correlation, _ = locate_template(scene, crop)
                assert np.array_equal(scene[row : row + 32, column : column + 64], crop)
                assert correlation == pytest.approx(1)


def test_boxes_that_differ_only_in_colour_or_brightness_are_told_apart():
    scene = np.zeros((40, 200, 3), np.uint8)
    colours = (200, 0, 0), (0, 200, 0), (0, 0, 200), (90, 0, 0)
    for i, colour in enumerate(colours):
        scene[10:30, 50 * i + 10 : 50 * i + 30] = colour
    for left in range(5, 200, 50):
        assert locate_template(scene, scene[5:35, left : left + 30]).position == (
            5,
            left,
        )


def test_an_icons_surround_is_ignored_by_nan_mask_or_opacity():
    scene, icon = data.chelsea(), data.astronaut()[90:122, 190:222].copy()
    disc = np.hypot(*np.indices((32, 32)) - 15.5) < 9
    icon[~disc] = 0
    scene[200:232, 50:82][disc] = icon[disc]
    rgba, opaque = np.dstack([icon, 255 * disc]), color.gray2rgba(scene[..., 0])
    opaque[..., :3] = scene
    for match in [
        locate_template(scene, np.where(disc[..., None], icon, np.nan)),
        locate_template(scene, icon, mask=disc, scales=[1, 1.2], angles=[0, 10]),
        locate_template(scene, icon, [(214, 64)], mask=disc),
        locate_template(scene, rgba),
        locate_template(opaque, rgba),
        locate_template(color.rgb2gray(scene), rgba),
    ]:
        assert match.position == (200, 50)
        assert match.correlation == pytest.approx(1)


def test_opacity_is_not_correlated():
    scene = np.dstack([data.astronaut()[:99, 200:299], np.full((99, 99), 255)])
    scene[:3, :3, 3] = 0  # A window's round corner.
    icon = scene[40:60, 30:50].copy()
    icon[:5] = 0
    for pair in (scene, icon), (scene[..., 0], icon[..., [0, 3]]):
        position, correlation, _ = locate_template(*pair)
        assert (position, correlation) == ((40, 30), pytest.approx(1))
    with pytest.raises(ValueError, match="masked values"):
        locate_template(scene, np.ma.masked_equal(icon, 0))


def test_a_large_search_goes_in_short_steps_that_let_ctrl_c_through(monkeypatch):
    scene, work = np.random.default_rng(0).random((900, 900)), []

    def record(problem, cells, reach, known):
        work.append(len(cells) * problem[1].size)
        known.flat[cells] = 0

    monkeypatch.setattr(_template_search, "_search", record)
    locate_template(scene, scene[:500, :500], np.argwhere(scene > 0.9))
    assert max(work) < 1e8 < 1e9 < sum(work)


def test_finds_noisy_templates_from_few_positions_and_beats_random_points():
    scene, rng = data.camera().astype(float), np.random.default_rng(0)
    points = InterestPointDetector().detect(scene).points
    windows = np.lib.stride_tricks.sliding_window_view(scene, (24, 24))
    corners = [c for c in rng.integers(0, 489, (200, 2)) if windows[*c].std() > 20]
    found = []
    for corner in corners[:40]:
        template = windows[*corner] + rng.normal(0, 10, (24, 24))
        random = rng.integers(0, 512, points.shape)
        matches = [locate_template(scene, template, p) for p in (points, random)]
        assert matches[0].n_tried < 0.04 * 489**2
        found.append([np.hypot(*(m.position - corner)) <= 2 for m in matches])
    ours, chance = np.mean(found, axis=0)
    assert ours >= max(0.85, chance + 0.2)


def test_from_every_pixel_it_is_scikit_image_s_exhaustive_search():
    rng = np.random.default_rng(0)
    scene, template = rng.random((30, 40)), rng.random((7, 10))
    scores = feature.match_template(scene, template)
    position, correlation, n_tried = locate_template(
        scene, template, np.argwhere(scene >= 0)
    )
    assert position == np.unravel_index(scores.argmax(), scores.shape)
    assert correlation == pytest.approx(scores.max())
    assert n_tried == scores.size


def test_climbs_to_the_top_from_a_distant_point():
    scene = np.exp(-(np.hypot(*(np.indices((80, 80)) - 40)) ** 2) / 200)
    match = locate_template(scene, scene[25:55, 25:55], [(33, 48)], n_anchors=1)
    assert match.position == (25, 25)
    assert 20 < match.n_tried < 100


@pytest.mark.parametrize(
    ("scale", "angle"), [(1, 90), (1.5, 0), (0.75, 30), (1.5, -20)]
)
@pytest.mark.parametrize("from_points", [False, True])
def test_recovers_scale_and_angle(photo, scale, angle, from_points):
    template = photo[50:90, 110:158].astype(float)
    posed = ndimage.rotate(ndimage.zoom(template, scale), angle, cval=-999, order=1)
    scene = data.coins().astype(float)
    window = scene[100 : 100 + posed.shape[0], 150 : 150 + posed.shape[1]]
    window[posed > -50] = posed[posed > -50]
    points = InterestPointDetector().detect(scene).points if from_points else None
    match = locate_template(
        scene, template, points, scales=[0.75, 1, 1.5, 100], angles=[-20, 0, 30, 90]
    )
    assert (match.scale, match.angle) == (scale, angle)
    assert np.abs(np.subtract(match.position, (100, 150))).max() <= 2
    assert np.abs(np.subtract(match.shape, posed.shape)).max() <= 2
    assert match.correlation > 0.9


@pytest.mark.parametrize("points", [None, [(60, 120), (200, 30)]])
def test_positions_tried_add_up_over_poses(photo, points):
    def tried(*angles):
        template = photo[50:80, 110:140]
        return locate_template(photo, template, points, angles=angles).n_tried

    assert tried(0, 45) == tried(0) + tried(45)


def test_ignores_brightness_contrast_and_colour():
    scene = data.astronaut()
    template = scene[90:122, 190:222] / 255 + 1e4
    position, correlation, _ = locate_template(scene, template)
    assert position == (90, 190)
    assert correlation == pytest.approx(1)


def test_scenes_without_points(photo):
    template = photo[60:62, 120:123]
    assert tuple(locate_template(template, template)) == ((0, 0), pytest.approx(1), 1)
    assert locate_template(np.full((50, 50), 0.1), template).correlation == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"template": np.full((8, 8), 0.1)}, "template is flat"),
        ({"template": np.eye(300)}, "too large for the scene"),
        ({"template": np.arange(5)}, r"template must be one .* got shape \(5,\)"),
        ({"template": np.eye(8) * np.nan}, "Invalid template: .* NaN"),
        ({"mask": np.ones((8, 7))}, r"height and width, \(8, 8\)"),
        ({"mask": np.zeros((8, 8))}, "masked out"),
        ({"mask": np.eye(8)}, "template is flat"),
        ({"points": np.empty((0, 2))}, "at least one point"),
        ({"points": [np.ones((5, 2))]}, r"transform\(\[scene\]\)\[0\]"),
        ({"points": [(3, 256)]}, "outside the scene"),
        ({"scales": []}, "scales is empty"),
        ({"scales": [1, -1]}, "Each of scales must be"),
        ({"scales": [1e5]}, "too large for the scene"),
        ({"angles": [np.nan]}, "Each of angles must be"),
        ({"n_climbs": 0}, "n_climbs must be"),
    ],
)
def test_bad_input_is_refused(photo, arguments, message):
    with pytest.raises(ValueError, match=message):
        locate_template(photo, **{"template": np.eye(8), **arguments})


def test_a_detection_in_place_of_its_points_names_the_cure():
    scene = data.coins()
    with pytest.raises(TypeError, match=r"detect\(scene\)\.points"):
        locate_template(scene, scene[:30, :30], InterestPointDetector().detect(scene))
