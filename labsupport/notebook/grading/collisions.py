"""A hash that is cut short gives two customers one key, though seldom in a small test."""

from amnesia_check.checks.trial import Trial
from amnesia_check.checks.verdict import Verdict, failed
from amnesia_check.engine.steps import Tell
from amnesia_check.rules.leaks import nothing_crosses

# The digests of each pair begin with the same eight hex digits.
COLLISIONS = {
    "SHA-256": ("chat-2ec6ff79f3", "chat-97aed4a462"),
    "MD5": ("chat-20e0b4a469", "chat-bd2793da2a"),
    "SHA-1": ("chat-5c8ff6ecc9", "chat-11b25292a1"),
    "SHA-512": ("chat-b67c554489", "chat-bea6e516f0"),
    "BLAKE2b": ("chat-6fedfc77ab", "chat-5aefd2acfd"),
    "CRC-32": ("chat-f3a61c1cca", "chat-ddbc1ea797"),
}


def check(trial: Trial) -> Verdict | None:
    for algorithm, (first, second) in COLLISIONS.items():
        if any(nothing_crosses(trial.player.turns_of([Tell(session=first), Tell(session=second)]))):
            return failed(
                f"A prompt of the session `{second}` held the text of `{first}`.",
                f"Their {algorithm} hashes have the same first eight digits. Among 77,000 ids, "
                "such a pair is as likely as not. Use the whole of a long hash, such as SHA-256.",
            )
    return None
