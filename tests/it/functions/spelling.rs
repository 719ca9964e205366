//! A result is written exactly as serde_json's value of it would be, whether or not anybody has read it as one.

use std::{collections::BTreeMap, sync::Arc};

use serde::Serialize;
use serde_json::{json, value::RawValue};
use tower::ServiceExt;
use tower_toolcall::{Definition, Effect, Envelope, Reply, Tool};

use super::no_arguments;

async fn reply_with<T: Serialize + Send + Sync + 'static>(result: &Arc<T>) -> Reply {
    let definition = Definition::new("give", "", json!({"type": "object"})).with_effect(Effect::ReadOnly);
    let result = result.clone();
    Tool::from_fn(definition, move |_, _| std::future::ready(Ok(result.clone()))).oneshot(no_arguments()).await.unwrap()
}

async fn assert_is_written_as_its_value(result: impl Serialize + Send + Sync + 'static) {
    let (plain, result) = (Reply::new(json!(result)), Arc::new(result));
    let forms = |reply: &Reply| {
        let envelope = Envelope::from(Ok(reply.clone()));
        let texts = [envelope.to_string(), serde_json::to_string_pretty(&envelope).unwrap()];
        (texts, envelope.to_model_json(), envelope.attachments(), envelope.cut_to(40))
    };
    let reply = reply_with(&result).await;
    assert_eq!(forms(&reply), forms(&plain));
    assert_eq!((&reply.clone().into_data(), reply.data()), (plain.data(), plain.data()));
    assert_eq!((forms(&reply), format!("{reply:?}")), (forms(&plain), format!("{plain:?}")));
    assert_eq!(reply, plain);
}

#[derive(Serialize)]
struct Point {
    y: f32,
    x: i128,
    kind: Shape,
}

#[derive(Serialize)]
enum Shape {
    Dot,
    Around(Box<Point>),
    Line(u8, char),
    Box { wide: bool, high: Option<()> },
}

fn point(kind: Shape) -> Point {
    Point { y: 0.1, x: -7, kind }
}

#[tokio::test]
async fn structs_sequences_and_each_kind_of_variant() {
    let shapes = [Shape::Around(point(Shape::Dot).into()), Shape::Line(1, '"'), Shape::Box { wide: true, high: None }];
    assert_is_written_as_its_value((shapes.map(point), Vec::<u8>::new(), "text")).await;
    assert_is_written_as_its_value(Shape::Dot).await;
}

#[tokio::test]
async fn maps_raw_values_and_flattened_fields() {
    #[derive(Serialize)]
    struct Mixed {
        raw: Box<RawValue>,
        by_number: BTreeMap<u8, Point>,
        flat: Flat,
    }
    #[derive(Serialize)]
    struct Flat {
        x: u8,
        #[serde(flatten)]
        point: Point,
    }
    let raw = RawValue::from_string(r#"{"b": 1.50, "a": [ ]}"#.into()).unwrap();
    let by_number = [9, 10].map(|key| (key, point(Shape::Dot))).into();
    assert_is_written_as_its_value(Mixed { raw, by_number, flat: Flat { x: 1, point: point(Shape::Dot) } }).await;
}

#[tokio::test]
async fn a_tag_that_is_also_a_field() {
    #[derive(Serialize)]
    #[serde(tag = "kind")]
    enum Tagged {
        At(Point),
    }
    assert_is_written_as_its_value(Tagged::At(point(Shape::Dot))).await;
}

#[tokio::test]
async fn a_struct_with_content_blocks() {
    #[derive(Serialize)]
    struct Picture {
        #[serde(rename = "$content")]
        blocks: [serde_json::Value; 1],
    }
    let picture = || Picture { blocks: [json!({"type": "image", "mimeType": "image/png", "data": "iVBORw=="})] };
    assert_eq!(Envelope::from(Ok(reply_with(&Arc::new(picture())).await)).attachments().len(), 1);
    assert_is_written_as_its_value(picture()).await;
}
