def test_a_slash_in_the_key_parts_the_customers(open_lesson):
    inspector = open_lesson("07").inspector()
    inspector.press("Play the script")
    inspector.expect("Crossed: the prompt holds 2 messages from session “12/3”.")
    inspector.expect("key shop:123, TTL")

    inspector.choose("KEY", "{customer}/{conversation}")
    inspector.expect("key shop:12/3, TTL")
    inspector.expect("key shop:1/23, TTL")
    inspector.expect_no("Crossed")

    inspector.choose("TTL", "10")
    inspector.expect("TTL=10")
    inspector.expect_no(" min")
