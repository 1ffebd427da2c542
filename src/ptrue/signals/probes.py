"""Linear probes on the hidden states at the end of the question and at the end of the answer."""

from ptrue.signals.signal import ProbeSignal

P_IK = ProbeSignal(
    "p_ik",
    "P(IK): probe on the question, before any answer",
    "probability",
    lambda reading: reading.prompt_states,
)
SIGNALS = (
    P_IK,
    ProbeSignal(
        "answer_probe",
        "probe on the answer's last token",
        "probability",
        lambda reading: reading.reply_states,
    ),
)
