"""Session ids that belong to one customer and never share a history.

    from session_ids import session_key, session_of

    print(session_key(session_of("ana", "conversation 1")))

It does not know who the customer is: take that from the login.

Needs: nothing but Python
"""

import hashlib
import re
from urllib.parse import quote

LONGEST = 500  # characters; PostgreSQL cannot index much more
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
HASHED = "#sha256:"


def session_key(session_id: str) -> str:
    """The id as it is stored: unchanged if every store can hold it, else with a hash of it all."""
    if not isinstance(session_id, str) or not session_id:
        raise ValueError(f"A session id must be a string that is not empty, not {session_id!r}.")
    if (
        len(session_id) <= LONGEST
        and not UNSTORABLE.search(session_id)
        and HASHED not in session_id
    ):
        return session_id
    digest = hashlib.sha256(session_id.encode("utf-8", "surrogatepass")).hexdigest()
    return UNSTORABLE.sub("?", session_id[:LONGEST]) + HASHED + digest


def customer_prefix(customer: str) -> str:
    """What all session ids of this customer start with, and those of no other. Holds no glob."""
    prefix = quote(customer, safe="") + "/"
    if not customer or len(prefix) > LONGEST:
        raise ValueError(f"A customer id must be 1 to {LONGEST - 1} characters long, URL-encoded.")
    return prefix


def session_of(customer: str, conversation: str) -> str:
    """Take the customer from the login, never from the request. The conversation is any text."""
    return customer_prefix(customer) + conversation


def customer_namespace(customer: str) -> tuple[str, str]:
    """For a customer's items in LangGraph's store, which refuses the dot of an e-mail address."""
    return "customers", quote(session_key(customer), safe="").replace(".", "%2E")
