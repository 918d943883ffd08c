import json
import math

import pytest

from tests.layouts import write_lines, write_sound
from tinyasc.data.layouts.table import load_manifest
from tinyasc.errors import InputError
from tinyasc.evaluation.data_check import check_data

EVENTS = [("a.wav", "owl", 1, 2), ("a.wav", "frog", 3.5, 4.5)]
GAPS = [("a.wav", 0, 1), ("a.wav", 2, 3.5), ("a.wav", 4.5, 6), ("b c.wav", 0, 6)]
RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)"
TRACK = "1.000000\t2.000000\towl\n\\\t-1.000000\t3000.000000\n3.500000\t4.500000\tfrog"
SELECTIONS = f"""{RAVEN}\tAnnotation
1\tWaveform 1\t1\t1\t2\t0\towl
1\tSpectrogram 1\t1\t1\t2\t0\towl
2\tSpectrogram 1\t1\t3.5\t4.5\t0\tfrog"""
REGIONS = [{"start": start, "end": end, "labels": [label]} for _, label, start, end in EVENTS]


def task(address, *annotations):
    return {"data": {"audio": address}, "annotations": list(annotations)}


def annotation(values, **fields):
    return {"result": [{"value": value} for value in values], **fields}


FORMS = {
    "Audacity": {"a.txt": TRACK, "b c.txt": ""},
    "Audacity on Windows in German": {
        "a.wav.txt": "\ufeff" + TRACK.replace(".", ",").replace("\n", "\r\n"),
        "b c_labels.txt": "",
        "README.txt": "Two nights.",
    },
    "a track from NumPy": {"a.txt": "1.0e+00\t2.0e+00\towl\n3.5e+00\t4.5e+00\tfrog", "b c.txt": ""},
    "labels in a folder": {"labels/a.txt": TRACK, "labels/b c.txt": ""},
    "Raven": {"a.Table.1.selections.txt": SELECTIONS, "b c.Table.1.selections.txt": RAVEN},
    "Raven over several files": {
        "all.selections.txt": f"{RAVEN}\tBegin Path\tFile Offset (s)\tSpecies\n"
        "1\tSpectrogram 1\t1\t61\t62\t0\tD:\\card\\a.wav\t1\towl\n"
        "2\tSpectrogram 1\t1\t63.5\t64.5\t0\tD:\\card\\a.wav\t3.5\tfrog",
        "b c.txt": RAVEN,
    },
    "a table for each recording": {
        "a.csv": "label,start,end\nowl,1,2\nfrog,3.5,4.5",
        "b c.csv": "label,start,end",
    },
    "DCASE": {
        "metadata/strong.tsv": "filename\tonset\toffset\tevent_label\n"
        "a.wav\t1\t2\towl\na.wav\t3.5\t4.5\tfrog\nb c.wav\t\t\t"
    },
    "Label Studio": {
        "project-1.json": json.dumps(
            [
                task(
                    "/data/upload/1/0a1b2c3d-a.wav",
                    annotation(REGIONS[:1]),
                    annotation([*REGIONS, {"choices": ["clear"]}]),
                    annotation([], was_cancelled=True),
                ),
                task("/data/upload/1/0a1b2c3e-b_c.wav", annotation([])),
                task("/data/upload/1/0a1b2c3f-not_done.wav"),
            ]
        )
    },
    "Label Studio's JSON-MIN": {
        "project-1.json": json.dumps(
            [
                {"audio": "s3://bucket/a.wav", "label": REGIONS, "annotation_id": 1},
                {"audio": "/data/local-files/?d=card/b%20c.wav", "annotation_id": 2},
            ]
        )
    },
}


@pytest.fixture
def load(tmp_path):
    def read(texts, sounds=("a.wav", "b c.wav"), given=""):
        for name in sounds:
            write_sound(tmp_path / name, seconds=6, rate=8000)
        for name, text in texts.items():
            write_lines(tmp_path / name, [text])
        return load_manifest(tmp_path / given)

    return read


def events(manifest):
    return [
        (clip.filename.rpartition("/")[2], manifest.classes[index], clip.start, clip.end)
        for clip, targets in zip(manifest.clips.itertuples(), manifest.targets, strict=True)
        for index in targets.nonzero()[0]
    ]


def gaps(manifest):
    rows = manifest.negatives.itertuples()
    return sorted((row.filename.rpartition("/")[2], row.start, row.end) for row in rows)


@pytest.mark.parametrize("audio", ["", "audio/"])
@pytest.mark.parametrize("form", FORMS)
def test_every_tool_gives_the_same_events_and_gaps(load, form, audio):
    manifest = load(FORMS[form], [f"{audio}a.wav", f"{audio}b c.wav"])
    assert (events(manifest), gaps(manifest)) == (EVENTS, GAPS)
    assert set(manifest.negatives["absent"]) == {("frog", "owl")}
    assert load_manifest(manifest.source).fingerprint == manifest.fingerprint


def test_what_has_no_label_is_neither_a_clip_nor_a_negative(load, caplog):
    manifest = load({"a.txt": f"{TRACK}\n5\t5.5\t"})
    assert events(manifest) == EVENTS
    assert gaps(manifest) == [*GAPS[:2], ("a.wav", 4.5, 5), ("a.wav", 5.5, 6)]
    assert "such as b c.wav" in caplog.text
    assert "such as a.wav from 5 s" in caplog.text


def test_points_overlaps_and_denials(load):
    manifest = load(
        {"Label Track.txt": "1\t1\towl\n1\t6\tfrog\n1\t6\train\n0\t0.3\t-owl"}, ["a.wav"]
    )
    assert events(manifest) == [
        ("a.wav", "owl", 0.5, 1.5),
        ("a.wav", "frog", 1, 6),
        ("a.wav", "rain", 1, 6),
    ]
    assert manifest.negatives[["start", "end", "absent"]].values.tolist() == [
        [0, 0.3, ("owl",)],
        [0.3, 0.5, ("frog", "owl", "rain")],
    ]


def test_a_plain_list_of_stretches_says_nothing_of_the_rest(load):
    assert gaps(load({"manifest.csv": "file,label,start,end\na.wav,owl,1,2"})) == []


def test_class_folders_name_the_selections_in_them(load):
    manifest = load({"owl/a.txt": f"{RAVEN}\n1\tView\t1\t1\t2\t0"}, ["owl/a.wav", "frog/b.wav"])
    assert events(manifest) == [EVENTS[0], ("b.wav", "frog", 0, math.inf)]


def test_annotated_recordings_keep_the_set_that_they_lie_in(load):
    manifest = load({"train/a.txt": TRACK, "test/a.txt": TRACK}, ["train/a.wav", "test/a.wav"])
    assert manifest.clips["split"].tolist() == ["test"] * 2 + ["train"] * 2
    assert manifest.negatives["split"].tolist() == ["test"] * 3 + ["train"] * 3


def test_other_text_beside_class_folders_changes_nothing(load):
    manifest = load(
        {"owl/a.txt": "start", "frog/b.txt": "0.01\t220", "days.csv": "start,end"},
        ["owl/a.wav", "frog/b.wav"],
    )
    assert (manifest.classes, gaps(manifest)) == (("frog", "owl"), [])


def test_label_studio_choices_label_whole_files(load):
    tasks = [
        task(f"/{name}", annotation([{"choices": [name[0]]}])) for name in ("a.wav", "b c.wav")
    ]
    manifest = load({"export.json": json.dumps(tasks)}, given="export.json")
    assert events(manifest) == [("a.wav", "a", 0, math.inf), ("b c.wav", "b", 0, math.inf)]


@pytest.mark.parametrize("per_second", [1000, 8000])
def test_edge_impulse_labels_files_and_parts_of_them(load, per_second):
    parts = [
        {"label": "owl", "startIndex": 0, "endIndex": 2 * per_second - 1},
        {"label": "frog", "startIndex": 2 * per_second, "endIndex": 6 * per_second - 1},
    ]
    files = [
        {
            "path": "a.wav",
            "category": "training",
            "label": {"type": "multi-label", "labels": parts},
        },
        {"path": "b c.wav", "category": "testing", "label": {"type": "label", "label": "owl"}},
        {"path": "d.wav", "category": "training", "label": {"type": "unlabeled"}},
    ]
    manifest = load({"info.labels": json.dumps({"version": 1, "files": files})})
    assert events(manifest) == [
        ("a.wav", "owl", 0, 2),
        ("a.wav", "frog", 2, 6),
        ("b c.wav", "owl", 0, math.inf),
    ]
    assert manifest.clips["split"].tolist() == ["train", "train", "test"]


def test_fsd50k_finds_its_ids_and_its_test_set(load, tmp_path):
    lists = {
        "FSD50K.ground_truth/dev.csv": 'fname,labels,split\n1,"Owl,Bird",train\n2,Frog,val',
        "FSD50K.ground_truth/eval.csv": "fname,labels\n3,Frog",
    }
    sounds = ["FSD50K.dev_audio/1.wav", "FSD50K.dev_audio/2.wav", "FSD50K.eval_audio/3.wav"]
    manifest = load(lists, sounds)
    assert manifest.clips["path"].tolist() == [str(tmp_path / name) for name in sounds]
    assert manifest.clips["split"].tolist() == ["train", "validation", "test"]
    assert manifest.classes == ("Bird", "Frog", "Owl")


@pytest.mark.parametrize(("table", "audio"), [("metadata/", "audio/"), ("", "")])
def test_urbansound_clips_are_whole(load, tmp_path, table, audio):
    rows = "slice_file_name,fsID,start,end,fold,class\n"
    rows += "7-0-0-0.wav,7,58,59,1,owl\n8-1-0-0.wav,8,1,2,2,frog"
    sounds = [f"{audio}fold1/7-0-0-0.wav", f"{audio}fold2/8-1-0-0.wav"]
    clips = load({f"{table}UrbanSound8K.csv": rows}, sounds).clips
    assert clips[["path", "group", "fold", "start", "end"]].values.tolist() == [
        [str(tmp_path / sounds[0]), "7", "1", 0, math.inf],
        [str(tmp_path / sounds[1]), "8", "2", 0, math.inf],
    ]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ({"z.txt": TRACK}, "z.txt: no recording has its name"),
        ({"a.txt": "2\t1\towl"}, "a.txt, line 1: the end, 1 s, is not after"),
        (
            {"a.txt": TRACK, "b c.txt": "a note"},
            "b c.txt, line 1: expected start, end, label with tabs",
        ),
        ({"a.txt": f"{RAVEN}\tCall\n1\tView\t1\t1\t2\t0\towl"}, "name its column `label`"),
        ({"t.txt": "Begin Time\tEnd Time\tBegin File\n1\t2\ta.wav\n7\t8\tb c.wav"}, "File Offset"),
        ({"e.json": '[{"annotations": []'}, "e.json: not an export of Label Studio"),
        ({"e.json": json.dumps([task("a.wav", {})])}, "it lacks 'result'"),
        ({"a.txt": f"{TRACK}\n5\t\towl"}, "line 4: only the start is given"),
        ({"manifest.csv": "file,onset,offset,label\nTotal,3,4,"}, "line 2: .* no such file"),
        (
            {"e.json": json.dumps([task("a.wav", annotation([{"start": math.nan, "end": 1}]))])},
            "nan s",
        ),
        ({"info.labels": '{"files": [{"path": "a.wav", "category": "x"}]}'}, "category is 'x'"),
        ({"info.labels": "[]"}, "not an export of Edge Impulse"),
        ({"manifest.csv": "file,label\n1,owl", "x/1.wav": "", "y/1.wav": ""}, "x/1.wav or y/1.wav"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_cause(load, texts, message):
    with pytest.raises(InputError, match=message):
        load(texts)


def test_the_check_counts_negatives_and_names_the_unreadable(load, tmp_path, cli):
    (rows,) = FORMS["DCASE"].values()
    load({"manifest.tsv": f"{rows}\nbad.wav\t\t\t", "bad.wav": "not audio"})
    result = check_data(tmp_path)
    assert result["negatives"]["owl"] == {"clips": 4, "hours": pytest.approx(10 / 3600)}
    assert ["bad.wav"] in [problem["items"] for problem in result["problems"]]
    assert "negatives for" in cli("data", "check", tmp_path).out


@pytest.mark.parametrize(
    "case",
    ["begin-time", "raven", "audacity", "event-list", "label-studio/export.json", "label-studio"],
)
def test_the_shared_annotations(shared, case):
    manifest = load_manifest(shared / "layout-cases" / case)
    assert events(manifest) == [(f"night{n}.wav", *event[1:]) for n in range(4) for event in EVENTS]
    assert gaps(manifest)[:2] == [("night0.wav", 0, 1), ("night0.wav", 2, 3.5)]
    assert len(manifest.negatives) == 12 + (case == "event-list")


@pytest.mark.parametrize(
    ("case", "classes", "column", "counts", "negatives"),
    [
        ("named-sets", [6, 6], "split", {"train": 8, "validation": 4}, 0),
        ("combined-folders", [6, 6], "split", {"": 9}, 3),
        (
            "ids-without-suffix/ground_truth/dev.csv",
            [4] * 3,
            "split",
            {"train": 6, "validation": 2},
            0,
        ),
        ("urbansound", [3, 3], "fold", {"1": 2, "2": 2, "3": 2}, 0),
        ("edge-impulse", [6, 6], "split", {"train": 8, "test": 4}, 0),
    ],
)
def test_the_shared_layouts(shared, case, classes, column, counts, negatives):
    manifest = load_manifest(shared / "layout-cases" / case)
    assert [name.lower() for name in manifest.classes[-2:]] == ["frog", "owl"]
    assert manifest.targets.sum(axis=0).tolist() == classes
    assert manifest.clips[column].value_counts().to_dict() == counts
    assert len(manifest.negatives) == negatives
    assert check_data(shared / "layout-cases" / case)["clips"] == len(manifest)


def test_a_track_with_a_fault_in_its_first_line_is_told_so(tmp_path):
    write_sound(tmp_path / "a.wav", seconds=6)
    (tmp_path / "a.txt").write_text(TRACK.replace("1.000000", "n/a", 1))
    with pytest.raises(InputError, match=r"a\.txt, line 1: the start is 'n/a'"):
        load_manifest(tmp_path)
