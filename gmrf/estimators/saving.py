"""Fitted estimators and models in a file of arrays and JSON. Loading one runs no code from the file."""

import hashlib
import json
import zipfile
from dataclasses import astuple, replace
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from gmrf.atomic import PathLike, atomic_write
from gmrf.estimators.records import Decoder, Encoder

FORMAT, VERSION = "gmrf", 3
MANIFEST, CHECKSUM = "model.json", "checksum.txt"


def save(model: Any, path: PathLike) -> None:
    """Write an estimator or a model, whole or not at all. The file includes its graph and training data."""
    encoder = Encoder()
    root = encoder.encode(model)
    manifest = {"format": FORMAT, "version": VERSION, "root": root, "records": encoder.records}
    members = {MANIFEST: json.dumps(manifest, allow_nan=False).encode()}
    for number, array in enumerate(encoder.arrays):
        np.save(stream := BytesIO(), array, allow_pickle=False)
        members[f"{number}.npy"] = stream.getvalue()
    members[CHECKSUM] = _checksum(members)
    with atomic_write(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)  # without a date, so equal models are equal files


def load(path: PathLike) -> Any:
    """What `save` wrote, with this or an earlier version of gmrf."""
    damage = (
        zipfile.BadZipFile,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        EOFError,
        RuntimeError,
        ArithmeticError,
    )
    with Path(path).open("rb") as file:
        try:
            members = _members(file)
            manifest = json.loads(members[MANIFEST])
            is_newer = manifest["format"] == FORMAT and manifest["version"] > VERSION
            if not is_newer:
                return _rebuild(manifest, members)
        except (*damage, OSError) as error:
            raise ValueError(f"{path} is not a saved gmrf model, or was cut short or altered: {error}") from error
    raise ValueError(
        f"{path} has format version {manifest['version']}, and this gmrf reads up to {VERSION}. Upgrade gmrf."
    )


def _members(file: Any) -> dict[str, bytes]:
    with zipfile.ZipFile(file) as archive:
        if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
            raise ValueError("it is compressed, which saved models never are.")  # so a small file stays small
        return {name: archive.read(name) for name in archive.namelist()}


def _rebuild(manifest: dict[str, Any], members: dict[str, bytes]) -> Any:
    if members.pop(CHECKSUM) != _checksum(members):
        raise ValueError("its checksum does not match.")
    arrays = [np.load(BytesIO(members[f"{n}.npy"]), allow_pickle=False) for n in range(len(members) - 1)]
    decoder = Decoder(manifest["records"], arrays)
    if manifest["version"] == 1:
        _upgrade_regressors(manifest["records"], decoder)
    return decoder.decode(manifest["root"])


def _upgrade_regressors(records: list[list[Any]], decoder: Decoder) -> None:
    """In version 1 they had no bounds, kept their warp in the shortcut, and left their forecast uncalibrated."""
    for number in (number for number, record in enumerate(records) if record[:2] == ["object", "GraphRegressor"]):
        fit, fields = decoder.decode([number]), decoder.fields([number])
        fit.bounds = None
        if "data_" in fields:
            fit.bounds_, fit.warp_ = (-np.inf, np.inf), None
        if place := fields.get("model_"):
            for key in ("fits", "flexible", "process", "warp"):
                place = decoder.fields(place)[key]
            warp, (mean, middle, variance) = decoder.decode(place), astuple(fit.forecast_)
            middle, scale = middle + warp(mean) - warp(warp.moments(middle, variance)[0]), np.mean(fit.errors_**2)
            fit.forecast_ = replace(fit.forecast_, warped_mean=middle, warped_variance=variance * scale)
            fit.warp_, fit.errors_, fit.has_trees_ = warp, fit.errors_ / np.sqrt(scale), False
            fit.route_ = "exact" if vars(fit).pop("is_exact_") else "matrix-free"
            fit.moran_, fit.intercept_ = np.nan, (np.nan, np.nan)


def _checksum(members: dict[str, bytes]) -> bytes:
    digest = hashlib.sha256()
    for name in sorted(members):
        digest.update(members[name])
    return digest.hexdigest().encode()
