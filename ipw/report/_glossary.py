"""The words that a page explains where they stand."""

GLOSSARY = {
    "95% interval": "The range in which the figure would probably lie with many more questions of the same kind.",
    "Decode": "The part of a model call in which the reply is written, token by token.",
    "Estimated": "Worked out from something else, such as how busy the CPU was. No sensor measured it.",
    "Fitted": "Estimated from token counts, since the server gave no timings and no stream.",
    "Frontier": "The runs for which no other is both cheaper for each query and at least as accurate.",
    "Idle": "What the devices drew at rest, before the first query. It is part of each query's joules.",
    "Intelligence per joule": "Accuracy divided by the joules per query.",
    "Intelligence per watt": "Accuracy divided by the mean watts while a query ran.",
    "Interpolated": "The call was shorter than two of the sensor's steps, so its joules are a share of a longer "
    "reading. Trust a total of many such calls more than any one.",
    "Looped": "The agent repeated itself or ran out of steps, and gave no correct answer.",
    "Mean batch": "How many calls the server worked on at once, on average. More make each token cheaper.",
    "Overhead": "Joules drawn during a query but outside the model calls and tool calls that ipw saw.",
    "p95": "The time within which 95% of the queries ended.",
    "Prefill": "The part of a model call in which the prompt is read, up to the first token of the reply.",
    "Rank": "A run's place, from the cheapest correct answer on. Runs that cannot be told apart share one.",
    "Resolved": "The call lasted at least two of the sensor's steps, so the readings tell its own joules.",
    "Shared": "The call overlapped other work, so its joules are a share of what the devices drew meanwhile.",
    "Truncated": "The reply reached the limit on tokens, and gave no correct answer.",
    "Unscored": "No verdict was given, so the query counts as neither correct nor wrong.",
    "Waiting": "The part of a model call before the server began on it: its queue, and the network.",
}
