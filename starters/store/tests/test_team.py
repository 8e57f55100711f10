"""The real config, server and tools, with only the model scripted."""

import pytest

from teamwright.testing import ScriptedModel, TeamClient, call, delegate, say
from tools.store.sales import revenue_and_margin


def test_a_question_reaches_a_specialist_and_its_tool():
    model = ScriptedModel(
        {
            "supervisor_agent": [delegate("sales_agent", "Revenue of the last 12 months", final=True)],
            "sales_agent": [call("revenue_and_margin", months=12), say("Here is the revenue.")],
        }
    )
    with TeamClient(model) as team:
        reply = team.ask("supervisor_agent", "How much did we earn in the last year?")
        (result,) = team.tool_results(reply)
    assert result["result"] == revenue_and_margin(12)
    assert (reply["output"], reply["run"]["agent"]) == ("Here is the revenue.", "sales_agent")
    assert reply["run"]["usage"]["model_calls"] == 3


def test_two_specialists_answer_one_question():
    model = ScriptedModel(
        {
            "supervisor_agent": [
                [delegate("inventory_agent", "Low stock"), delegate("reviews_agent", "Ratings")],
                say("Reorder the well-rated ones."),
            ],
            "inventory_agent": [call("low_stock"), say("Five are low.")],
            "reviews_agent": [call("product_ratings"), say("Here are the ratings.")],
        }
    )
    with TeamClient(model) as team:
        reply = team.ask("supervisor_agent", "Which well-rated products are running out?")
        results = {result["tool"]: result["status"] for result in team.tool_results(reply)}
    assert results == {"low_stock": "ok", "product_ratings": "ok"}
    assert reply["output"] == "Reorder the well-rated ones."


@pytest.fixture(scope="module")
def offline_team():
    with TeamClient() as team:
        yield team


@pytest.mark.parametrize(
    ("question", "tool", "arguments"),
    [
        ("What are our revenue and margin?", "revenue_and_margin", {}),
        ("Which category sold best in the last 12 months?", "best_categories", {"months": 12}),
        ("Show the monthly sales trend.", "sales_trend", {}),
        ("Which products are low on stock?", "low_stock", {}),
        ("What should we reorder?", "low_stock", {}),
        ('What is the price of the "Dome Tent"?', "find_product", {}),
        ("Which products have the worst ratings?", "product_ratings", {}),
        ("What are the top return reasons?", "return_reasons", {}),
        ("Why are items returned?", "return_reasons", {}),
        ("What is the return rate?", "return_rate", {}),
        ("What is our best-selling product?", "best_products", {}),
        ("How many customers do we have?", "customers_by_region", {}),
        ("Who are our top customers by spend?", "top_customers", {}),
        ("Show the order history of customer 17.", "order_history", {"customer_id": 17}),
        ("How many customers are in each region?", "customers_by_region", {}),
    ],
)
def test_the_descriptions_lead_the_offline_stand_in_to_the_right_tool(offline_team, question, tool, arguments):
    (result,) = offline_team.tool_results(offline_team.ask("supervisor_agent", question))
    assert (result["tool"], result["status"]) == (tool, "ok")
    assert arguments.items() <= result["arguments"].items()
