"""What the user asks of a batch run: a config file and options, sorted into their settings."""

import dataclasses
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from tiledseg.core.errors import TiledsegError
from tiledseg.core.settings import parse_settings, setting_names
from tiledseg.io.config import read_config
from tiledseg.io.image import Image, open_image
from tiledseg.io.location import display, is_place, locate
from tiledseg.io.model_file import Model, load_model
from tiledseg.io.readers.fingerprint import fingerprint
from tiledseg.io.recipe import Recipe
from tiledseg.io.run_record import Method
from tiledseg.io.selection import Selection
from tiledseg.mrf.settings import ClassifySettings
from tiledseg.nuv.settings import SegmentSettings
from tiledseg.run.settings import RunSettings

SETTINGS_OF: dict[str, Any] = {"classify": ClassifySettings, "segment": SegmentSettings}


@dataclass(frozen=True)
class Request:
    method: Method
    settings: Any
    model: Model | None
    selection: dict[str, Any]
    run: RunSettings

    def open(self, source: Any) -> Image:
        return open_image(source, **self.selection)

    def recipe(self, image: Image) -> Recipe:
        settings, given = dataclasses.asdict(self.settings), {}
        if self.model is not None:
            given["model"] = hashlib.sha256(msgspec.json.encode(dataclasses.asdict(self.model))).hexdigest()[
                :16
            ]
        if marks := settings.get("train"):
            settings["train"], given["train"] = display(locate(marks)), fingerprint([locate(marks)])
        return Recipe(self.method, settings, image.identity(), given)


def parse_request(method: str, config: Any, options: Mapping[str, Any]) -> Request:
    """`options` that are not None override the config file."""
    if method not in SETTINGS_OF:
        raise TiledsegError(f"the method must be 'classify' or 'segment', not {method!r}")
    values = read_config(config, method) | {
        name: value for name, value in options.items() if value is not None
    }
    for name, value in values.items():
        if name in ("train", "scratch", "cluster") and is_place(value):
            values[name] = str(locate(value))  # workers have another working folder
    model = values.pop("model", None)
    selection = _take(values, [*setting_names(Selection), "channel_axis"])
    run = parse_settings(RunSettings, _take(values, setting_names(RunSettings)))
    _refuse_unknown(values, SETTINGS_OF[method])
    settings = parse_settings(SETTINGS_OF[method], values)
    if is_place(selection.get("mask")):
        selection["mask"] = str(locate(selection["mask"]))
    parse_settings(Selection, _take(selection | {"mask": None}, setting_names(Selection)))
    if method == "classify" and model is None and settings.classes is None and settings.train is None:
        raise TiledsegError("classify needs --classes (a number, or 'auto'), --model or --train")
    if not (model is None or is_place(model) or isinstance(model, Model)):
        raise TiledsegError(f"model must be a model or the path of its file, not {model!r}")
    return Request(method, settings, load_model(model) if is_place(model) else model, selection, run)  # type: ignore[arg-type]


def _refuse_unknown(values: Mapping[str, Any], kind: Any) -> None:
    """With a hint from all names, not only from the method's own."""
    names = [name for part in (kind, Selection, RunSettings) for name in setting_names(part)] + ["model"]
    everything = dataclasses.make_dataclass("Options", [(name, Any, None) for name in names])
    parse_settings(everything, dict.fromkeys(values))


def _take(values: dict[str, Any], names: list[str]) -> dict[str, Any]:
    return {name: values.pop(name) for name in names if name in values}
