import random

import pytest

from ipw.scoring._scorer import find_scorer


def verdict(reply, truth, scorer="number", question="How many?"):
    return find_scorer(scorer).verdict(question, reply, truth)


@pytest.mark.parametrize(
    ("reply", "truth"),
    [
        ("It costs $46.00.", "46"),
        ("The sample ended #### 3. Mine: #### 81", "81"),
        ("#### 81\n\nQuestion: Tom has 2 cats and 3 dogs.\n#### 5", "81"),
        ("#### 81 Question: Tom has 2 cats and 3 dogs. #### 5", "81"),
        ("FINAL ANSWER: 81\n\nQ: And now?\nFINAL ANSWER: 5", "81"),
        ("Let me restate.\nQuestion: what is 9 * 9?\nIt is 81.", "81"),
        ("#### Step 1\nShe has 4.\n#### 2. Add the rest\nThat makes 9.", "9"),
        ("Thought: 3 and 4 are given.\nFinal Answer: 7", "7"),
        ("**Final Answer:** 18 dollars for 9 eggs", "18"),
        ("FINAL ANSWER: 18 (9 eggs × $2 = 18 a day, for 1 day)", "18"),
        ("FINAL ANSWER: 3 + 4 = 7", "7"),
        ("FINAL ANSWER: After 3 days she has 12 apples.", "12"),
        ("FINAL ANSWER: about 12 in 3 days", "12"),
        ("FINAL ANSWER: 42\n\nI checked it 2 times.", "42"),
        ("It is 42 in all.\n\nFINAL ANSWER: forty-two", "42"),
        ("### Final Answer\n\n**42** apples in 3 bags", "42"),
        ("She earns **$18** every 2 days.", "18"),
        ("**Step 2:** the total is 18.", "18"),
        ("The answer is 42. That took 3 steps.", "42"),
        ("The answer is:\n\n42\n\nThat took 3 steps.", "42"),
        ("To get the answer: first take 3 from 10.\nThen 7 * 2 = 14.\nSo she has 14.", "14"),
        ("The total is 45 (that is, 9 times 5).", "45"),
        ("12 * 4 = 48 for 2 people", "48"),
        ("There are seven.", "7"),
        ("So $\\boxed{1{,}250}$ for all 5.", "1250"),
        ("\\[ \\boxed{\\$1,\\!250} \\]", "1,250"),
        ("\\boxed{\\text{1\\,250 dollars}}", "1250"),
        ("FINAL ANSWER:\n\\[\n\\mathbf{x = 12}\n\\]", "12"),
        ("\\boxed{\\dfrac{3}{4}}", "0.75"),
        ("\\boxed{-\\frac{3}{4}}", "-3/4"),
        ("\\boxed{\\frac12}", "0.5"),
        ("\\boxed{2\\frac{1}{2}}", "2.5"),
        ("It takes 2½ hours.", "2.5"),
        ("It takes 2 1/2 hours.", "2.5"),
        ("It is .5", "0.50"),
        ("It fell to −8 °C.", "-8"),
        ("The balance is -$1,200.50.", "-1200.5"),
        ("The balance is $-5.", "-5"),
        ("Total:\n- 5", "5"),
        ("20-5=15", "15"),
        ("FINAL ANSWER: 18 = 9 * 2", "18"),
        ("Final Answer: 4521 multiplied by 37 is 167277.", "167277"),
        ("**4521 + 37** equals 4558", "4558"),
        ("The answer is 12 + 5, which is 17.", "17"),
        ("The answer is not 5. It is 6.", "6"),
        ("She makes $18.\n\nLet me know if step 2 is unclear!", "18"),
        ('{"answer": 42, "steps": 3}', "42"),
        ("<answer>42</answer>\nIn 3 steps.", "42"),
        ("FINAL ANSWER: negative 5", "-5"),
        ("FINAL ANSWER: $5k", "5000"),
        ("FINAL ANSWER: 1,00,000", "100000"),
        ("FINAL ANSWER: one hundred and five", "105"),
        ("FINAL ANSWER: one thousand two hundred", "1200"),
        ("FINAL ANSWER: two million, three hundred forty-one thousand", "2341000"),
        ("FINAL ANSWER: five million", "5000000"),
        ("FINAL ANSWER: two and a half hours", "2.5"),
        ("FINAL ANSWER: three point one four", "3.14"),
        ("FINAL ANSWER: minus five", "-5"),
        ("FINAL ANSWER: 20 minus 5 is 15", "15"),
        ("FINAL ANSWER: 2 dozen", "24"),
        ("FINAL ANSWER: $1.5M", "1500000"),
        ("FINAL ANSWER: 5bn", "5e9"),
        ("FINAL ANSWER: 300K", "300"),
        ("FINAL ANSWER: 2**3", "8"),
        ("FINAL ANSWER: 1/2.5", "0.4"),
        ("FINAL ANSWER: Here it is:\n\n42", "42"),
        ("It is 6, not 1,500.", "6"),
        ("The area is 25\\pi \\approx 78.5.", "78.5"),
        ("So $\\sqrt{16}=4$.", "4"),
        ("It covers 12 m^2.", "12"),
        ("It covers 12 \\text{ cm}^{2}.", "12"),
        ("It covers 12 m² of CO2.", "12"),
        ("It is 1.2 \\times 10^{3}", "1200"),
        ("It is 1.2 × 10⁻³", "0.0012"),
        ("1.2e3", "1200"),
        ("2^{10}", "1024"),
        ("About 1.5 million people.", "1500000"),
        ("1 234 567", "1234567"),
        ("Es sind 1.234,5 Meter.", "1234.5"),
        ("2.5", "2,5"),
        ("答案是42。", "42"),
        ("It is 25\\%.", "25"),
        ("It is 25 percent.", "0.25"),
        ("0.25", "25%"),
        ("_42_", "$42"),
        ("12345678901234567890", "12345678901234567890"),
    ],
)
def test_a_right_number_is_found(reply, truth):
    assert verdict(reply, truth).correct is True


@pytest.mark.parametrize(
    ("reply", "truth"),
    [
        ("The answer is 317", "17"),
        ("8", "-8"),
        ("-8", "8"),
        ("17.5", "17"),
        ("1,017", "17"),
        ("3/4", "4"),
        ("5 million", "5"),
        ("0.5%", "50%"),
        ("I thought 17.\nFINAL ANSWER: 18", "17"),
        ("#### 81\nQuestion: Next?\n#### 5", "5"),
        ("12345678901234567891", "12345678901234567890"),
    ],
)
def test_a_wrong_number_is_wrong(reply, truth):
    assert verdict(reply, truth).correct is False


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "I cannot tell.",
        "No one can tell.",
        "2 are given.\nFINAL ANSWER: unknown",
        "FINAL ANSWER: 2 or 3",
        "It is either 3 or 2.",
        "FINAL ANSWER: 2 + 4",
        "FINAL ANSWER: 2-4",
        "FINAL ANSWER: 2:30",
        "FINAL ANSWER: 2, 3, 4",
        "FINAL ANSWER: unknown\n\nI tried 2 searches.",
        "FINAL ANSWER: not 2",
        "FINAL ANSWER: two-thirds",
        "FINAL ANSWER: 2.0.1",
        "FINAL ANSWER: sqrt(2)",
        "FINAL ANSWER: 2pi",
        "FINAL ANSWER: π/2",
        "FINAL ANSWER: 2 + \\sqrt 3",
        "\\boxed{\\frac{\\sqrt{3}}{2}}",
        "\\boxed{2.\\overline{3}}",
        "\\boxed{2\\pi}",
        "\\boxed{\\sqrt{2}}",
    ],
)
def test_a_reply_without_one_number_has_no_answer(reply):
    found = verdict(reply, "2")
    assert (found.answer, found.correct) == (None, False)


def test_a_scale_that_the_question_names_may_be_repeated():
    assert verdict("5 million", "5", question="How many people, in millions?").correct


def test_a_truth_that_is_no_number_is_an_error_and_not_a_wrong_answer():
    found = verdict("5", "Oslo")
    assert found.correct is None and "--scorer" in found.error


def test_any_number_survives_any_dress():
    chance = random.Random(1)
    for _ in range(300):
        cents = chance.randint(-(10**9), 10**9) // 10 ** chance.randint(0, 8)
        written = chance.choice(["{:.2f}", "{:,.2f}", "${:,.2f}"]).format(cents / 100)
        reply = "First 3, then 4.\n" + chance.choice(
            [
                "So it is @.",
                "**@**",
                "$\\boxed{@}$",
                "#### @",
                "Answer: `@` euros",
                "FINAL ANSWER: \\(@\\)\nIn 2 steps.",
            ]
        ).replace("@", written)
        assert verdict(reply, str(cents / 100)).correct, reply
        assert not verdict(reply, str((cents + 1) / 100)).correct, reply


@pytest.mark.parametrize(
    ("reply", "truth", "correct"),
    [
        ("007", "007", True),
        ("He is agent **007**.", "007", True),
        ("7", "007", False),
        ("He is agent 7.", "007", False),
        ("That is 0.70.", "0.7", True),
        ("It is 0.", "0", True),
        ("2024-03-01", "2024-03-01", True),
        ("2023-03-01", "2024-03-01", False),
        ("1.2.4", "1.2.3", False),
        ("na", "NA", True),
        ("Oslo.", "Oslo", True),
        ("Not Oslo", "Oslo", False),
    ],
)
def test_the_default_scorer_goes_by_the_truth(reply, truth, correct):
    assert verdict(reply, truth, "auto").correct is correct
