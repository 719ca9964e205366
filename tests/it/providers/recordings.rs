//! Each API's traffic goes into a cassette, and comes back without its server.

use std::{fs, path::Path};

use serde_json::json;
use tower_toolcall::{
    Agent,
    model::{Client, Message},
};
use tower_toolcall_test::Cassette;

use super::{
    Chat,
    failover::{camera, message},
    modes,
    replies::says,
    server::Server,
};

#[tokio::test]
async fn a_run_with_media_and_calls_without_ids_plays_back_on_every_api() {
    let cases = modes().map(|(api, streaming)| (api, streaming, false)).chain([(Chat, false, true)]);
    for (api, streaming, has_short_ids) in cases {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cassettes/apis.txt");
        let run = async |client: Client, cassette: Cassette| {
            let client = client.profile(move |profile| profile.short_call_ids = has_short_ids);
            let agent = Agent::new(client.streaming(streaming).http_service(cassette.clone()), camera());
            let answer = agent.run(message()).await;
            cassette.finish();
            let conversation = answer.unwrap().into_conversation();
            let turn = |message| match message {
                Message::Model(turn, _) => Some((turn.text.clone(), turn.calls.len(), turn.usage)),
                Message::User(_) => None,
            };
            conversation.messages().into_iter().filter_map(turn).collect::<Vec<_>>()
        };
        let shot = json!({"subject": "a"}).to_string();
        let server = Server::start(api, [says("Hm.").calling("", "3d_shot", &shot), says("A door.")]).await;

        let recorded = run(server.client().api_key("SECRET-key"), Cassette::record(&path)).await;
        drop(server);
        let played = run(api.client().base_url("http://model.test/v1"), Cassette::replay(&path).unwrap()).await;

        assert_eq!((played.len(), &played), (2, &recorded), "{api:?}");
        let file = fs::read_to_string(&path).unwrap();
        assert!(file.contains("[generated id 1]") && !file.contains("SECRET"), "{file}");
    }
}
