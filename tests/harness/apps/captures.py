import vendor
from outside import chain
from vendor import price as imported_by_name


async def gather(state):
    facts = {
        "by_name": imported_by_name("NVDA"),
        "from_a_table": vendor.BY_NAME["price"]("AMD", days=5),
        "awaited": await vendor.headline(),
        "pages": list(vendor.pages()),
        "cached": [vendor.profile(), vendor.profile()],
        "method": vendor.Client().get("/a"),
    }
    try:
        vendor.exhausted()
    except vendor.QuotaError as error:
        facts["error"] = [str(error), error.left]
    return {"notes": [facts]}


graph = chain(gather)
