//! A planner takes layers and shuts down as an agent does.

use tokio::{join, time::sleep};
use tower::util::MapRequestLayer;
use tower_toolcall::{Call, Effect, Tool, conversation::MemoryStore};

use super::*;
use crate::support::{Act, Upstream, after, definition, secs};

const PROBE: &str = r#"{"steps": [{"id": "a", "function": "probe"}]}"#;

#[tokio::test]
async fn a_run_goes_through_the_planners_layers() {
    let reading =
        Tool::from_fn(definition(Effect::ReadOnly), |_, call| async move { Ok(call.extension::<u8>().copied()) });
    let layer = MapRequestLayer::new(|call: Call<Conversation>| call.with_extension(7_u8));
    let answer = planner(&[PROBE, "Done."], Tools::new().tool(reading)).layer(layer).run("Go.").await.unwrap();
    assert_eq!(answer.steps()[0].envelope().result().unwrap().data(), 7);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_interrupts_a_stored_run_after_its_write() {
    let upstream = Upstream::new([after(secs(2), Act::Answer)]);
    let planner = planner(&[PROBE, "Done."], Tools::new().tool(upstream.tool(Effect::Writes)));
    let chat = planner.conversation(&MemoryStore::new(), "ada", "ticket");
    let (stopped, ()) = join!(chat.run("Go.").into_future(), async {
        sleep(secs(1)).await;
        planner.shutdown().await;
        assert_eq!(upstream.answers(), 1);
    });
    assert!(matches!(stopped.unwrap_err().stop(), Stop::Interrupted));
}
