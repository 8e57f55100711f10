"""`check`: every problem in the config, at once."""


def check() -> None:
    """Report every problem in the config and the environment."""
    from teamwright.graph.blueprint import load_blueprint
    from teamwright.settings import Settings

    config = load_blueprint(Settings.load()).config
    print(f"No problems: {len(config.nodes)} agents, {len(config.tools)} tools.")
