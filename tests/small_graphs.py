"""Parts for tests of the snippets on other people's graphs."""

from langgraph.graph import START, MessagesState, StateGraph


def round_one_node(node, checkpointer=None, state=MessagesState, **options):
    builder = StateGraph(state).add_node("support", node).add_edge(START, "support")
    return builder.compile(checkpointer, **options)


class Reversed:
    """A cipher for EncryptedSerializer that needs no library."""

    def encrypt(self, plaintext):
        return "reversed", plaintext[::-1]

    def decrypt(self, name, ciphertext):
        return ciphertext[::-1]
