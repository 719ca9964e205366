//! What the model can call, and the layers that make it safe over an API that fails.

use std::time::Duration;

use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value, json};
use tower::ServiceBuilder;
use tower_toolcall::{
    Call, CallContext, Caller, Classify, Error, ErrorKind, Reword, SendWrite, State, Tool, Tools,
    layer::{CircuitBreakerLayer, IdempotencyLayer, RetryLayer, idempotency::Settlement},
    tool,
};
use tower_toolcall_sql::SqlStore;

use crate::LEASE;

/// A larger refund waits for the staff.
const LIMIT_IN_CENTS: u64 = 5000;

#[derive(Clone)]
struct Shop {
    client: Client,
    url: String,
}

impl Shop {
    /// The customer is the caller, whom the server has signed in. The model has no way to name another.
    fn request(&self, method: Method, path: &str, customer: &Caller) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url)).query(&[("customer", customer.as_str())])
    }
}

/// Lists the customer's orders.
#[tool(read_only)]
async fn list_orders(State(shop): State<Shop>, customer: Caller) -> Result<Value, Error> {
    Ok(shop.request(Method::GET, "/orders", &customer).send().await.classify()?.json().await?)
}

/// Gives an order's item, status and price in cents.
#[tool(read_only)]
async fn get_order(
    State(shop): State<Shop>,
    customer: Caller,
    /// The order's number.
    order: u32,
) -> Result<Value, Error> {
    let sent = shop.request(Method::GET, &format!("/orders/{order}"), &customer).send().await;
    Ok(sent.classify().reword(ErrorKind::NotFound, format!("There is no order {order}."))?.json().await?)
}

/// Pays money back for an order. Each order can be refunded once.
#[tool(writes)]
async fn refund(
    State(shop): State<Shop>,
    customer: Caller,
    context: CallContext,
    /// The order's number.
    order: u32,
    /// How much to pay back, in cents. It is at most the order's price.
    #[arg(range(min = 1))]
    cents: u32,
) -> Result<Value, Error> {
    // Only the function knows that nothing is paid yet. Saying so allows a retry, and leaves the order's key free.
    let found = get_order(State(shop.clone()), customer.clone(), order).await.map_err(Error::nothing_written)?;
    if found["cents"].as_u64() < Some(cents.into()) {
        return Err(Error::rejected("A refund cannot be more than the order's price."));
    }
    let body = json!({"order": order, "cents": cents, "reference": context.idempotency_key()});
    let request = shop.request(Method::POST, &format!("/orders/{order}/refunds"), &customer).json(&body);
    Ok(request.send_write().await?.json().await?)
}

/// Books a courier to collect an order that the customer wants to return.
#[tool(idempotent)]
async fn book_return(
    State(shop): State<Shop>,
    customer: Caller,
    /// The order's number.
    order: u32,
) -> Result<Value, Error> {
    Ok(shop.request(Method::PUT, &format!("/orders/{order}/pickup"), &customer).send().await.classify()?.json().await?)
}

/// Asks the shop whether it paid a refund whose answer was lost. This shop pays at once or never.
async fn find_refund(shop: Shop, call: Call) -> Result<Settlement, Error> {
    let request = shop.client.get(format!("{}/refunds", shop.url)).query(&[("reference", call.idempotency_key())]);
    match request.send().await.classify() {
        Ok(response) => Ok(Settlement::Happened(response.json().await?)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Settlement::DidNotHappen),
        Err(error) => Err(error),
    }
}

pub fn tools(shop_url: String, store: &SqlStore) -> reqwest::Result<Tools> {
    let shop = Shop { client: Client::builder().no_proxy().build()?, url: shop_url };
    // The functions call one API, so they share one circuit.
    let layers = ServiceBuilder::new().layer(RetryLayer::new().attempts(5)).layer(CircuitBreakerLayer::new().shared());
    let protect = |tool: Tool| tool.timeout(Duration::from_secs(6)).layer(&layers);

    // With the order as the key, a large refund cannot get past the limit as several small ones.
    let once_per_order = IdempotencyLayer::new()
        .key_from(|arguments| Some(arguments.get("order")?.to_string()))
        .store(store.clone())
        .keep(Duration::MAX)
        .lease(LEASE)
        .reconcile({
            let shop = shop.clone();
            move |call| find_refund(shop.clone(), call)
        });
    let refund = protect(refund::with_state(shop.clone())).layer(once_per_order).needs_approval_when(|arguments, _| {
        arguments.get("cents").and_then(Value::as_u64).is_none_or(|cents| cents > LIMIT_IN_CENTS)
    });
    Ok(Tools::new()
        .tool(protect(list_orders::with_state(shop.clone())))
        .tool(protect(get_order::with_state(shop.clone())))
        .tool(protect(book_return::with_state(shop)).needs_approval())
        .tool(refund))
}
