"""The controls' values, and the estimators that they describe."""

from dataclasses import asdict, dataclass, field

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline, make_pipeline

from .. import (
    DCTDictionary,
    KSVDDictionary,
    LaplacianPreprocessor,
    PatchChopper,
    RandomPatchDictionary,
)
from ._widgets import Values


@dataclass(frozen=True)
class DictionarySettings:
    """The settings that the atoms depend on. Those that do not apply are None."""

    n_test: int
    patch_size: int
    atoms: str = "random"
    sampling: str | None = None
    n_samples: int | None = None
    reduce_to: int | None = None
    n_atoms: int | None = None
    n_nonzeros: int | None = None
    laplacian: bool = False
    seed: int | None = None

    def learner(self) -> Pipeline:
        """Return the pipeline whose last step makes the atoms."""
        return make_pipeline(
            *([LaplacianPreprocessor()] if self.laplacian else []),
            PatchChopper(self.patch_size, method=self.sampling or "grid"),
            self._dictionary(),
        )

    def _dictionary(self) -> BaseEstimator:
        if self.atoms == "ksvd" and self.n_atoms:
            return KSVDDictionary(
                self.n_atoms, n_nonzero_coefs=self.n_nonzeros, random_state=self.seed
            )
        if self.atoms == "random" and self.n_samples:
            count = min(self.reduce_to or self.n_samples, self.n_samples)
            return RandomPatchDictionary(
                count,
                n_candidates=self.n_samples if count < self.n_samples else None,
                random_state=self.seed,
            )
        return DCTDictionary(self.n_atoms)


@dataclass(frozen=True)
class Settings:
    """A dictionary, with parameters for ``PatchChopper`` and for an encoder."""

    dictionary: DictionarySettings
    encoder: str
    encoding: Values
    chopping: Values = field(default_factory=dict)
    quantize: bool = False

    def codec_options(self) -> Values:
        """Return the keywords for ``make_codec``, apart from the atoms."""
        return {
            "laplacian": self.dictionary.laplacian,
            "chopper": PatchChopper(self.dictionary.patch_size, **self.chopping),
            "quantize": self.quantize,
            **self.encoding,
        }

    def used(self, n_atoms: int) -> Values:
        """Return the settings in use by their controls' names, with the atom count."""
        values = asdict(self.dictionary) | self.chopping | self.encoding
        values = {name: value for name, value in values.items() if value is not None}
        for name in "reduce_to", "n_samples", "n_atoms":
            if name in values:
                values[name] = n_atoms
                break
        if self.encoder == "omp":
            values["limit"] = "budget" if "compression_ratio" in values else "patch"
        return values | {"quantize": self.quantize, "encoder": self.encoder}
