"""Load a dataset as a run would, with no model and no meter."""

import contextlib
import io

import pyarrow
import pyarrow.parquet

from ipw._settings.dataset import DatasetSettings
from ipw.datasets._questions import Questions


def opened(dataset, **settings):
    return contextlib.closing(Questions(DatasetSettings(dataset=str(dataset), **settings)))


def load(dataset, **settings):
    with opened(dataset, **settings) as questions:
        return list(questions)


def facts(dataset, **settings):
    with opened(dataset, **settings) as questions:
        return questions.facts


def pairs(dataset, **settings):
    return [(question.text, question.expected) for question in load(dataset, **settings)]


def parquet(records, schema=None):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records, schema), data := io.BytesIO())
    return data.getvalue()
