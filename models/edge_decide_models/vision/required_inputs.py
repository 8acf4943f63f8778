"""What a request must hold, for a model that was trained both with frames and without."""

from collections.abc import Sequence

from msgspec import structs

from edge_decide.encoders.picture import Vision
from edge_decide.inputs.schema import Schema, keyed
from edge_decide_models.data.rows import Row
from edge_decide_models.data.survey import Survey


def completed(vision: Vision, survey: Survey, reads_grey: bool) -> Vision:
    assert survey.schema
    seen, unseen = (
        [row for row in survey.rows if bool(row.frames) == has] for has in (True, False)
    )
    return with_needs(structs.replace(vision, reads_grey=reads_grey), seen, unseen, survey.schema)


def with_needs(
    vision: Vision, seen: Sequence[Row], unseen: Sequence[Row], schema: Schema
) -> Vision:
    """From the rows that had a frame, and those that had none."""
    if not unseen:
        return vision
    with_frames, without = (
        {each for row in rows for each in row.menu.learned_ids} for rows in (seen, unseen)
    )
    optional = {
        key
        for key, field in schema.situation.items()
        if not field.required and field.kind != "ignored"
    }
    always = optional.intersection(
        *({key for key, _, _ in keyed(row.situation.facts)} for row in seen)
    )
    needed_for = tuple(sorted(with_frames - without))
    return structs.replace(
        vision, required=False, needed_for=needed_for, needs=tuple(sorted(always))
    )
