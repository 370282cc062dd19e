"""The pages on which one looks back. Their forms give times on the console's clock."""

import re
from datetime import datetime
from typing import Annotated, Any, TypeVar

import yaml
from fastapi import APIRouter, Query, Response
from pydantic import Field, model_validator

from furnacewatch.connectors.durations import from_millis
from furnacewatch.connectors.errors import InputError
from furnacewatch.daemon.config.documents import Loader
from furnacewatch.daemon.console.access import Operator
from furnacewatch.daemon.console.api import history, plant, similar, what_if
from furnacewatch.daemon.console.api.shapes import Given
from furnacewatch.daemon.console.pages import Page
from furnacewatch.daemon.engine.pipeline import POOL

router = APIRouter()
Wanted = TypeVar("Wanted", bound=history.Span)
_BARE = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.]+)?")


class _Form(Given):
    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: dict[str, Any]) -> dict[str, Any]:
        channels = {"channel": [name for name in given.get("channel", ()) if name]}
        return {name: value for name, value in (given | channels).items() if value != ""}


class _Period(history.Span, _Form):
    pass


class _Example(similar.Example, _Form):
    pass


class _Question(history.Span, _Form):
    changes: str = Field("", max_length=4000)


@router.get("/history/{monitor}")
def history_page(page: Page, monitor: str, form: Annotated[_Period, Query()]) -> Response:
    with page.console.store.read() as connection:
        names = history.pool_members(page.console, connection, monitor)
    names = plant.asset_names(page.console, monitor) if names is None else names
    name = form.asset if form.asset not in (None, POOL) or form.asset in names else None
    if (name := name or next(iter(names), None)) is None:
        return page.show("history.html", monitor=monitor, asset=None)
    span = _on_plant_clock(page, form).model_copy(update={"asset": name})
    with page.console.store.read() as connection:
        place = history.locate(page.console, connection, monitor, span)
    since, until = from_millis(place.since), from_millis(place.until)
    told = similar.timeline(
        page.console,
        similar.TimelineQuery.model_construct(asset=place.asset, since=since, until=until),
    )
    period = {"asset": place.asset, "since": since.isoformat(), "until": until.isoformat()}
    shown = {"since": since, "until": until, "period": period, "channels": form.channel}
    shown["moves"] = _moves(place)
    return page.show(
        "history.html", told=told, monitor=monitor, asset=place, siblings=names, **shown
    )


@router.get("/history/{monitor}/similar")
def similar_page(page: Page, monitor: str, form: Annotated[_Example, Query()]) -> Response:
    example = _on_plant_clock(page, form)
    found = similar.similar(page.console, monitor, example)
    asked = example.model_dump(mode="json", exclude_defaults=True)
    return page.show("similar.html", monitor=monitor, example=example, asked=asked, found=found)


@router.get("/history/{monitor}/what-if")
def what_if_page(
    page: Page, account: Operator, monitor: str, given: Annotated[_Question, Query()]
) -> Response:
    form, found, problem = _on_plant_clock(page, given), None, ""
    plant.asset_names(page.console, monitor)  # refuses an unknown monitor
    if form.changes:
        try:
            span = {"asset": form.asset, "since": form.since, "until": form.until}
            question = what_if.Question.model_validate(span | {"settings": _settings(form.changes)})
            found = what_if.what_if(page.console, account, monitor, question)
        except InputError as error:
            problem = str(error)
    return page.show("what_if.html", monitor=monitor, form=form, found=found, problem=problem)


def _moves(place: history.Place) -> dict[str, tuple[datetime, datetime]]:
    """The periods that are one click away."""
    since, until, length = place.since, place.until, place.until - place.since
    moves = {"Earlier": (since - length, since), "Later": (until, until + length)}
    moves |= {"Longer": (since - length, until), "Shorter": (since + length // 2, until)}
    return {
        label: (from_millis(begins), from_millis(min(ends, place.last_time)))
        for label, (begins, ends) in moves.items()
        if 0 <= begins < min(ends, place.last_time)
    }


def _settings(text: str) -> dict[str, Any]:
    try:
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text, Loader)):
            raise InputError("write the settings out, without YAML's aliases")
        settings = yaml.load(text, Loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"that is not YAML: {getattr(error, 'problem', error)}") from None
    if not isinstance(settings, dict):
        raise InputError("write a setting and its value on each line, such as `sensitivity: 1.25`")
    return {str(name): value for name, value in settings.items()}


def _on_plant_clock(page: Page, form: Wanted) -> Wanted:
    """A form's times have no zone. Links give theirs."""
    zone, query = page.console.config.http.timezone, page.request.query_params
    bare = [it for it in ("since", "until") if getattr(form, it) and _BARE.fullmatch(query[it])]
    return form.model_copy(update={it: getattr(form, it).replace(tzinfo=zone) for it in bare})
