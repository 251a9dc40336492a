"""The published schema of the JSON report."""

import json

import jsonschema
import pytest
from rendering import CRASH, LOGS, ROOT, clean_log, run

from tracetool.render.formats.json import schema

PUBLISHED = ROOT / "docs" / "report.schema.json"


@pytest.fixture(scope="module")
def validator():
    published = json.loads(PUBLISHED.read_text())
    jsonschema.Draft202012Validator.check_schema(published)
    return jsonschema.Draft202012Validator(published)


def test_the_published_schema_is_the_models():
    hint = "regenerate it as docs/reports.md says"
    assert json.loads(PUBLISHED.read_text()) == json.loads(schema()), hint


@pytest.mark.parametrize("folder", sorted(path.name for path in LOGS.iterdir() if path.is_dir()))
def test_every_fixtures_report_is_valid(validator, folder):
    report = json.loads(run(*sorted((LOGS / folder).rglob("*.log")), "--format", "json"))
    assert report["incidents"]
    validator.validate(report)


def test_a_clean_logs_report_is_valid(validator, tmp_path):
    validator.validate(json.loads(run(clean_log(tmp_path), "--format", "json")))


def test_the_schema_refuses_a_wrong_report(validator):
    report = json.loads(run(CRASH, "--format", "json"))
    report["incidents"][0]["kind"] = "crash"
    report["incidents"][0]["stacks"][0]["frames"][0]["line"] = "9"
    assert {error.path[-1] for error in validator.iter_errors(report)} == {"kind", "line"}
