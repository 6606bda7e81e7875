import json
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import swacal_ray
from swacal_ray.commands.score import score_file
from swacal_ray.errors import InputError
from swacal_ray.scoring.files import read_predictions

PROBS, LABELS = np.array([[0.8, 0.2], [0.3, 0.7], [0.6, 0.4]]), np.array([0, 1, 1])
HEADER = "true_label,pred_label,confidence\n"


@pytest.fixture
def scored(tmp_path, capsys):
    def score(name, content=None, plot=None):
        if content is not None:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        score_file(str(tmp_path / name), bins=10, as_json=True, plot=plot)
        return json.loads(capsys.readouterr().out)

    return score


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "0,0,0.8\n1,1,0.7\n1,0,0.6\n",
        "\ufeffConfidence;True_Label;Pred_Label;\r\n0,8;0;0;\r\n0,7;1,0;1;\r\n;;;\r\n0,6;1;0;\r\n\r\n",
        'Results\n\n"true_label", "pred_label", "confidence"\n猫, 猫, 80%\n"é", é, 70 %\n \né, 猫, 6e-1',
        "\ttrue_label\tpred_label\tconfidence\n0\t0\t0.0\t.8\n1\t01\t1.0\t.7\n2\t1\t0.0\t.6\n",
    ],
)
def test_top_labels_give_the_same_figures_however_they_were_saved_and_no_invented_ones(scored, text):
    scores = scored("p.csv", text)
    assert (scores["n"], scores["accuracy"], scores["ece"]) == (3, 2 / 3, pytest.approx((0.2 + 0.3 + 0.6) / 3))
    assert scores["reliability"]["to"] == [0.6, 0.7, 0.8]
    assert not {"nll", "brier", "ece_class_wise"} & scores.keys()


def test_every_form_of_a_full_matrix_gives_the_same_figures(scored, tmp_path):
    np.savez(tmp_path / "probs.npz", labels=LABELS, probs=PROBS)
    np.savez(tmp_path / "logits.npz", labels=["a", "b", "b"], logits=np.log(PROBS) + 3, classes=["a", "b"])
    pq.write_table(pa.table({"label": LABELS, "probs": list(PROBS)}), tmp_path / "lists.parquet")
    results = [scored(name) for name in ("probs.npz", "logits.npz", "lists.parquet")]
    results.append(scored("names.csv", "True Label,Prob Dog,PROB_CAT\ndog,0.8,0.2\nCat,0.3,0.7\nCat,0.6,0.4"))
    results.append(scored("shuffled.csv", "prob_1,label,prob_0\n0.2,0,0.8\n0.7,1,0.3\n0.4,1,0.6"))
    results.append(swacal_ray.score(LABELS, probs=PROBS, bins=10))
    for scores in results:
        assert scores["nll"] == pytest.approx(-np.log([0.8, 0.7, 0.4]).mean())
        assert scores["brier"] == pytest.approx((0.08 + 0.18 + 0.72) / 3)
    del results[1]  # these confidences lie on the edges of bins, where logits cannot hit them exactly
    assert [scores["ece"] for scores in results] == pytest.approx([1.1 / 3] * 5)


@pytest.mark.slow
def test_a_runs_own_predictions_score_as_its_report_says(finished, capsys):
    plan, report = finished
    score_file(f"{plan.run.root}/predictions/swa.test.parquet", bins=15, as_json=True, plot=None)
    scores, expected = json.loads(capsys.readouterr().out), report["methods"]["swa"]["test"]
    assert scores.keys() == expected.keys()
    assert all(scores[name] == pytest.approx(expected[name]) for name in ("nll", "ece", "mce", "ece_class_wise"))


def test_exact_zeros_and_rows_that_sum_to_a_little_over_one_are_real_probabilities():
    scores = swacal_ray.score([0, 0], probs=[[1.00001, 0], [0, 1]])
    assert (scores["ece"], scores["brier"], "nll" in scores) == (0.5, 1, False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "It is empty"),
        (HEADER, "no rows"),
        (HEADER + "0,0,0.8\n\n1,1,nan\n", "row 4: has the confidence nan"),
        (HEADER + "0,0,80\n1,1,70\n", "row 2: has the confidence 80, .* 1 more row"),
        (HEADER + "0,0,0.8\n1,1,\n", "row 3: has '' as its confidence"),
        (HEADER + "0,0,0.8\n1,1,0,7\n", "row 3: has 4 cells"),
        (HEADER + "0,0,0.8\n,1,0.7\n", "row 3: has the true_label '', which stands for no value"),
        (HEADER + "0,0,0.8\n1,1,0.8\n-1,1,0.7\n", "row 4: has the true_label '-1', which is not a class number"),
        (HEADER + "0,0,0.8\n1,1,0.8\nTotal,1,0.8\n", "row 4: has the true_label 'Total'"),
        (HEADER + "cat,cat,0.8\n#N/A,dog,0.7\n", "row 3: has the true_label '#N/A'"),
        ('true_label,pred_label,confidence,note\n0,0,0.8,"blurry\n1,1,0.7,\n', "row 2: .*Check its quotes"),
        ("label,prob_0,prob_1,logit_0,logit_1\n0,0.6,0.4,3,0\n", "both logits and probs, which disagree"),
        ("label,logit_0,logit_1,logit_max\n0,3,0,3\n", "numbered, but one is for 'max'"),
        ("label,log_prob_0,log_prob_1\n0,0.9,0.1\n", "row 2: has probabilities that sum to 3.5"),
        (HEADER + "cat,Cat,0.8\n", "row 2: has the pred_label 'Cat', which is spelled 'cat' elsewhere"),
        (HEADER + "cat,0,0.8\ndog,1,0.9\n" * 20, "no label in common"),
        ("label,p,q\n0,0.8,0.2\n", "needs the columns"),
        ("label,prob_0,prob_1\n0,0.8,0.2\n2,0.5,0.5\n", "row 3: has the label '2', but no class"),
        ("label,prob_0,prob_1\n0,3.1,-2\n", "row 2: has a probability outside 0 to 1. If these are logits"),
        ("label,prob_0,prob_1\n0,0.9,0.9\n", "row 2: has probabilities that sum to 1.8"),
        ("label,logit_0,logit_1\n0,1,2\n0,nan,2\n", "row 3: has nan among its logits"),
        ((HEADER + "0,0,0.8").encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_names_the_row_and_the_cause(scored, text, message):
    with pytest.raises(InputError, match=message):
        scored("p.csv", text)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"labels": [0, 1, 2], "probs": PROBS}, r"row 2 \(counting from 0\): has the label 2"),
        ({"labels": LABELS, "scores": PROBS}, "either `probs` or `logits`, but has labels, scores"),
        ({"labels": LABELS, "probs": PROBS.T}, "shapes are"),
        ({"labels": LABELS.astype(object), "probs": PROBS}, "plain arrays"),
    ],
)
def test_a_bad_npz_file_names_the_cause(scored, tmp_path, arrays, message):
    np.savez(tmp_path / "p.npz", **arrays)
    with pytest.raises(InputError, match=message):
        scored("p.npz")


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), st.floats(0, 1)), min_size=1, max_size=20), st.booleans()
)
def test_every_confidence_is_read_exactly_with_either_decimal_mark(tmp_path_factory, rows, german):
    text = HEADER + "".join(f"{truth},{answer},{confidence!r}\n" for truth, answer, confidence in rows)
    file = tmp_path_factory.getbasetemp() / "drawn.csv"
    file.write_text(text.replace(",", ";").replace(".", ",") if german else text)
    read = read_predictions(str(file))
    assert (read.confidence.tolist(), read.correct.tolist()) == ([r[2] for r in rows], [r[0] == r[1] for r in rows])


def test_a_file_name_with_dollars_stays_text_in_the_plot(scored, tmp_path):
    scored(r"$\nosuchsymbol$.csv", HEADER + "0,0,0.8\n", plot=str(tmp_path / "plot.png"))
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.ray
def test_the_api_fits_and_plots_without_ray_mlflow_or_torch(commands):
    program = """if True:
        import sys, swacal_ray
        labels, probs = [0] * 600 + [1] * 400, [[0.9, 0.1]] * 1000
        figure = swacal_ray.plot_reliability(labels, probs=probs)
        print(round(swacal_ray.fit_temperature(labels, probs=probs), 1), len(figure.axes))
        print({"ray", "mlflow", "torch"} & set(sys.modules))"""
    assert (
        commands.run(sys.executable, "-c", program) == "5.2 2\nset()\n"
    )  # ln 9 / ln 1.5 is 5.4, less the prior's pull


def test_a_column_of_hospital_units_does_not_group_the_examples(tmp_path):
    (tmp_path / "p.csv").write_text("label,prob_0,prob_1,unit\n0,0.9,0.1,3\n1,0.4,0.6,3\n")
    assert read_predictions(str(tmp_path / "p.csv")).units.tolist() == [0, 1]
