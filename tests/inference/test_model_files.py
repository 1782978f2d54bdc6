"""A saved model does all that its fit did without rows, and a bad file says what is wrong."""

import functools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import assert_close, example, regression

import steadyfit as sf

STORED = Path(__file__).parent / "model_version_1.json"
X, y = regression(60, 6)
ESTIMATORS = {
    "ols": sf.ols,
    "ridge": functools.partial(sf.ridge, k="hkb"),
    "penalty": functools.partial(sf.ridge, penalty=[0, np.inf, 1, 0.1]),
    "pcr": functools.partial(sf.pcr, components=2),
    "pls": functools.partial(sf.pls, components=2),
    "robust": functools.partial(sf.robust, sf.ridge, k=0.1, loss="bisquare"),
}
OPTIONS = {
    "plain": {},
    "bare": {"intercept": False, "scale": False, "weights": np.arange(60) % 3},
    "series": {"controls": X[:, 4:], "ar1": "estimate"},
}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.json"


def answers(fit, *new):
    summary = fit.summary()
    found = [fit.terms, fit.forecast(*new), *fit.prediction_interval(*new), fit.leverage(*new)]
    found += [fit.leverage_limit(), summary.se, summary.vif, *summary.statistics.values()]
    return found + (list(fit.distances(*new)) if hasattr(fit, "distances") else [])


def assert_same(fit, file, *new, rtol=1e-10):
    fit.save(file)
    loaded = sf.load(file)
    assert type(loaded) is type(fit)
    for found, expected in zip(answers(loaded, *new), answers(fit, *new), strict=True):
        np.testing.assert_allclose(found, expected, rtol=rtol, atol=1e-14)
    text = file.read_text("utf-8")
    loaded.save(file)
    assert file.read_text("utf-8") == text
    return loaded


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("options", OPTIONS)
def test_a_loaded_model_answers_as_its_fit(name, options, file):
    fit = ESTIMATORS[name](X[:, :4], y, **OPTIONS[options])
    loaded = assert_same(fit, file, X[:3, :4] + 1, X[:3, 4:] if options == "series" else None)
    assert repr(loaded) == repr(fit)


@pytest.mark.parametrize("shape", [(80, 30), (30, 80)])
def test_large_wide_and_dependent_data(shape, file):
    X, y = regression(*shape)
    for data in (X, np.column_stack([X, X[:, 0] + 273.15, np.ones(len(X))])):
        for fit in (sf.ols(data, y), sf.ridge(data, y, k=1.0), sf.pls(data, y, components=3)):
            assert_same(fit, file, data[:2] + np.array([[0], [1]]), rtol=1e-8)


def test_any_backend_and_float32_load_on_numpy(eager, file):
    data = eager.asarray(X.astype(np.float32)), eager.asarray(y.astype(np.float32))
    fit = sf.ridge(*data, k=0.1)
    fit.save(file)
    assert sf.load(file).predict(X).dtype == np.float32
    assert_close(sf.load(file).predict(X), fit.predict(data[0]), atol=1e-5)


def test_names_and_extra_come_back_and_rows_do_not(file):
    table = pd.DataFrame(X, columns=["é", 2, ("a", 1), 4.5, '"', "trend"])
    fit = sf.ols(table.iloc[:, :5], y, controls=table[["trend"]])
    fit.save(file, extra={"target": "y", "levels": ["a", None]})
    loaded = sf.load(file)
    assert loaded.extra == {"target": "y", "levels": ["a", None]}
    assert_close(loaded.predict(table.iloc[:, ::-1]), fit.fitted)
    with pytest.raises(ValueError, match="needs the rows"):
        _ = loaded.residuals


def test_several_responses(file):
    Y = pd.DataFrame({"u": y, "v": X[:, 0] - y, "w": X[:, 1]})
    fit = sf.pls2(X, Y, components=2)
    fit.save(file)
    loaded = sf.load(file)
    assert repr(loaded) == repr(fit)
    assert_close(loaded.predict(X), fit.predict(X))
    for found, expected in zip(loaded.distances(X), fit.distances(X), strict=True):
        assert_close(found, expected)


def test_a_file_of_version_1_still_loads():
    X, y = example("longley")
    fit = sf.pls(X[:, :5], y, components=2, controls=X[:, 5], ar1=0.3)
    new = X[-2:, :5], X[-2:, 5]
    for found, expected in zip(answers(sf.load(STORED), *new), answers(fit, *new), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-8)


def test_every_damaged_field_is_named(file):
    stored = json.loads(STORED.read_text("utf-8"))
    unread = ("format", "written_by", "control_coef", "responses", "extra")
    for section in (stored, *(stored[name] for name in ("options", "data", "inference"))):
        for name in [name for name in section if name not in unread]:
            good = section[name]
            for bad in ({"a": 1}, [[1], [1, 2]], [1.0] * 17):
                section[name] = bad
                file.write_text(json.dumps(stored))
                with pytest.raises(ValueError, match=r"is damaged\. The field"):
                    sf.load(file)
            del section[name]
            file.write_text(json.dumps(stored))
            with pytest.raises(ValueError, match=f"damaged.*{name}"):
                sf.load(file)
            section[name] = good


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:200], "not complete JSON"),
        (lambda text: "[1]", "not a saved model"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "Upgrade steadyfit"),
    ],
)
def test_other_files_are_refused(change, message, file):
    file.write_text(change(STORED.read_text("utf-8")))
    with pytest.raises(ValueError, match=message):
        sf.load(file)


def test_a_failed_save_leaves_the_old_file(file, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    fit = sf.ols(X, y)
    file.write_text("old")
    with pytest.raises(TypeError, match="must be JSON"):
        fit.save(file, extra={"a": np.nan})
    with pytest.raises(ValueError, match="one model"):
        sf.path(sf.ridge, X, y, k=[0, 1]).save(file)
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        fit.save(file)
    assert [path.read_text() for path in file.parent.iterdir()] == ["old"]
