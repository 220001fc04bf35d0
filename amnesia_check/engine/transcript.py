"""What happened in a conversation, as plain data."""

from dataclasses import dataclass, field
from uuid import uuid4

from amnesia_check.model import Message, ModelError, Prompt, Reply
from amnesia_check.model.prompt import unflatten


@dataclass(eq=False)
class ModelCall:
    prompt: Prompt
    reply: Reply
    key: str  # the text by which the reply is recognised in what the bot returns
    is_summary: bool = False  # its words ask for one
    refusal: ModelError | None = None  # sent in place of the reply, which is then empty
    has_notes: bool = False  # the checker repeated the planted facts, in case it is a summary

    @property
    def is_too_long(self) -> bool:
        return bool(self.refusal and self.refusal.is_too_long)

    @classmethod
    def refused(cls, prompt: Prompt, refusal: ModelError, is_summary: bool = False) -> "ModelCall":
        return cls(prompt, Reply(""), "", is_summary, refusal)


@dataclass(eq=False)
class ToolRun:
    """A named tool's code ran, as the bot's process saw it."""

    name: str
    outcome: str = "began"  # then worked, raised, paused, or refused if its arguments did not fit
    said: str = ""  # the start of its result, or its error
    runs_a_graph: bool = False


@dataclass(eq=False)
class Turn:
    text: str
    session: str
    replica: str = "A"
    key: str = ""  # the part of the text by which its prompts are recognised; by default, all
    reply: str | None = None
    error: str | None = None
    calls: list[ModelCall] = field(default_factory=list)
    answer: ModelCall | None = None  # the call whose reply the bot returned, else the last
    beside: list["Turn"] = field(default_factory=list, repr=False)  # under way when it began
    held: bool = False  # it was stopped at the model
    waited: bool = False  # something kept it from the model meanwhile
    seconds: float = 0.0  # that the bot took, up to the model if the turn was held
    output: str = ""
    failed_save: str = ""  # an error that LangChain logged and swallowed
    has_checkpointer: bool | None = None  # None if the turn ran no graph
    user: str = ""  # for a bot that takes a user id; by default, the session's id
    paused: str | None = None  # what the turn's interrupt asks, if a graph stopped at one
    stopped: bool = False  # the caller closed the stream, and `reply` is what it had shown
    request: str = field(default_factory=lambda: str(uuid4()))  # its id, which a retry repeats
    act: str = ""  # yes or no to an approval, or forget; by default, it is only text
    runs: list[ToolRun] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.user = self.user or self.session
        self.key = self.key or self.text

    @property
    def is_over(self) -> bool:
        return self.reply is not None or self.error is not None

    @property
    def prompt(self) -> Prompt | None:
        return self.answer.prompt if self.answer else None

    @property
    def messages(self) -> tuple[Message, ...]:
        return self.answer.prompt.messages if self.answer else ()

    @property
    def prompt_tokens(self) -> int:
        return self.answer.prompt.tokens if self.answer else 0

    @property
    def calls_before_answer(self) -> list[ModelCall]:
        return self.calls[: self.calls.index(self.answer)] if self.answer else []

    @property
    def returned_calls(self) -> list[ModelCall]:
        """The calls whose replies reached the customer, the likeliest answer last."""
        returned = (self.reply or "").casefold()
        shown = [call for call in self.calls if call.key and call.key.casefold() in returned]
        return sorted(shown, key=self._likelihood) if shown[1:] else shown

    def _likelihood(self, call: ModelCall) -> tuple[bool, int, bool]:
        # Replies repeat ("Got it."), so a title or a note may have got the same one.
        ending = [message.text for message in unflatten(call.prompt.messages[-1:])[-1:]]
        return not (call.is_summary or call.has_notes), len(call.key), ending == [self.text]


@dataclass(frozen=True)
class Note:
    text: str
    is_restart: bool = False


@dataclass
class Look:
    """What the bot's `stored` and `details` gave. No messages means that it could not tell."""

    replica: str = "A"
    messages: list[Message] | None = None
    details: str | None = None
    problem: str = "This bot has no stored(session_id)."


@dataclass
class Transcript:
    settings: dict[str, str] = field(default_factory=dict)
    events: list[Turn | Note] = field(default_factory=list)
    looks: dict[str, Look] = field(default_factory=dict)

    @property
    def turns(self) -> list[Turn]:
        return [event for event in self.events if isinstance(event, Turn)]
