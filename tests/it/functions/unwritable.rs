//! Values that JSON cannot hold.

use std::collections::BTreeMap;

use futures_util::stream;
use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::{Value, json};
use tower_toolcall::{Effect, Error, ErrorKind, Items, Tool, Tools, layer::FallbackLayer, tool};

use super::call;
use crate::support::{Act, Upstream, definition, fail};

#[derive(Clone, Serialize)]
enum Shape {
    Point,
    Radius(f32),
    Pair(u8, f64),
    Box { side: Option<Metres> },
}

#[derive(Clone, Serialize)]
struct Metres(f64);

#[derive(Clone, Serialize)]
struct Flat {
    #[serde(flatten)]
    by_name: BTreeMap<&'static str, f64>,
}

/// Gives its key and its value apart.
#[derive(Clone)]
struct ByHand(f64);

impl Serialize for ByHand {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_key("mean")?;
        map.serialize_value(&self.0)?;
        map.end()
    }
}

async fn returned(result: impl Serialize + Clone + Send + Sync + 'static) -> Result<Value, Error> {
    let tool = Tool::from_fn(definition(Effect::ReadOnly), move |_, _| std::future::ready(Ok(result.clone())));
    call(&tool, json!({})).await
}

#[track_caller]
fn assert_says(result: Result<Value, Error>, fault: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Internal);
    assert_eq!(error.message(), format!("The result cannot be given as JSON: the value {fault}."));
}

#[tokio::test]
async fn a_number_that_is_not_finite_is_an_error_that_names_its_place() {
    const NAN: f64 = f64::NAN;
    assert_says(returned(NAN).await, "is NaN");
    assert_says(returned(vec![vec![], vec![1.0, f32::INFINITY]]).await, "at /1/1 is infinity");
    assert_says(returned((1, Some(f64::NEG_INFINITY))).await, "at /1 is negative infinity");
    assert_says(returned([Shape::Point, Shape::Radius(f32::NAN)]).await, "at /1/Radius is NaN");
    assert_says(returned(Shape::Pair(1, NAN)).await, "at /Pair/1 is NaN");
    assert_says(returned(Shape::Box { side: Some(Metres(NAN)) }).await, "at /Box/side is NaN");
    assert_says(returned(BTreeMap::from([(7, NAN)])).await, "at /7 is NaN");
    assert_says(returned(Flat { by_name: [("km/h", NAN)].into() }).await, "at /km~1h is NaN");
    assert_says(returned(ByHand(NAN)).await, "at /mean is NaN");
}

#[tokio::test]
async fn every_other_value_is_written_as_serde_json_writes_it() {
    let shapes = [Shape::Point, Shape::Radius(0.1), Shape::Pair(1, f64::MAX), Shape::Box { side: None }];
    let raw = serde_json::value::to_raw_value(&json!({"a": [1]})).unwrap();
    let flat = Flat { by_name: [("a", -0.0)].into() };
    let all = (shapes, raw, flat, ByHand(1.5), 'c', (), 7_u128, std::net::Ipv4Addr::LOCALHOST);
    assert_eq!(returned(all.clone()).await.unwrap(), json!(all));
}

#[tokio::test]
async fn a_declared_function_and_its_items_are_checked() {
    /// Averages nothing.
    #[tool(read_only)]
    fn means() -> Vec<f64> {
        vec![1.0, f64::NAN]
    }
    /// Divides by less and less.
    #[tool(read_only)]
    async fn ratios() -> Items<[f64; 1]> {
        Items::new(stream::iter([2.0, 1.0, 0.0].map(|by| Ok::<_, Error>([1.0 / by])))).listed(1)
    }
    assert_says(call(&means::tool(), json!({})).await, "at /1 is NaN");
    assert_says(call(&ratios::tool(), json!({})).await, "at /items/2/0 is infinity");
}

#[tokio::test]
async fn a_fallback_that_is_not_finite_is_no_answer() {
    let down = Upstream::new([fail(ErrorKind::Transient)]).tool(Effect::ReadOnly);
    let error = call(&down.layer(FallbackLayer::json_with(|_, _| Ok([f64::NAN]))), json!({})).await.unwrap_err();
    assert_says(Err(error.fallback_errors()[0].clone()), "at /0 is NaN");
}

#[test]
#[should_panic(expected = "the value at /0 is NaN")]
fn a_fixed_fallback_that_is_not_finite_is_refused_at_once() {
    let _: FallbackLayer = FallbackLayer::json([f64::NAN]);
}

#[tokio::test]
async fn an_argument_that_is_not_finite_is_refused() {
    let upstream = Upstream::new([Act::Answer]);
    let tools = Tools::new().tool(upstream.tool(Effect::Writes));
    let error = tools.invoke::<Value>("probe", BTreeMap::from([("n", f64::NAN)])).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArguments);
    assert_eq!((error.problems()[0].path(), error.problems()[0].message()), ("/n", "the value is NaN"));
    assert_eq!(upstream.runs(), 0);
}
