"""A mask never reaches the program: not in a router's prompt, in a repeated request's result, or in an edit."""

from wavetrail import Graph, ModelChoice

DSN = "postgresql://postgres:postgres@db/shop"


def prompt_for(state, prompt=None, **options):
    prompts = []
    choice = ModelChoice(lambda text: prompts.append(text) or "end", prompt=prompt)
    Graph().add_router("choose", choice, ["end"]).add_node("end", lambda s: None).run(state, **options)
    return prompts[0]


def test_a_routers_model_is_shown_neither_a_secret_nor_a_mask():
    state = {"dsn": DSN, "ticket": "postgres refused plum-4711", "login": {"user": "ada", "password": b"pear"}}

    assert prompt_for(state, context={"api_key": "plum-4711"}).splitlines()[1] == (
        '{"dsn": "postgresql://postgres:@db/shop", "ticket": "postgres refused ", "login": {"user": "ada"}}'
    )


def test_a_prompt_gets_a_secret_only_by_naming_it():
    state = {"ticket": "refused plum-4711", "password": "plum-4711"}

    assert prompt_for(state, "{ticket}!").startswith("refused !")
    assert prompt_for(state, "Is {password} strong?").startswith("Is plum-4711 strong?")
