//! Streams that are split, cut, stalled and taken back.

use serde_json::json;
use tokio::time::Instant;
use tower::Layer;
use tower_toolcall::{
    Agent, ErrorKind, Event, Tools,
    agent::Stop,
    layer::{FallbackLayer, RetryLayer},
    model::Model,
};

use super::{
    APIS, Api, Crm, FIND, ask,
    canned::{Canned, chunked, streamed, whole},
    replies::{Say, says, sse},
};
use crate::support::secs;

fn random_turn(rng: &mut fastrand::Rng) -> Say {
    let text: String =
        (0..rng.usize(1..9)).map(|_| rng.choice(["a", "é", "€", "🔎", "\n\n", "\"", "data: "]).unwrap()).collect();
    (0..rng.usize(1..3))
        .fold(says(&text), |say, at| say.calling(&format!("c{at}"), FIND, &json!({"id": rng.u32(1..)}).to_string()))
}

fn body(api: Api, say: &Say, rng: &mut fastrand::Rng) -> Vec<u8> {
    sse(&say.events(api, "s")).replace('\n', rng.choice(["\n", "\r\n"]).unwrap()).into_bytes()
}

#[tokio::test]
async fn a_stream_split_at_any_byte_gives_the_turn_of_the_whole_reply() {
    let mut rng = fastrand::Rng::with_seed(6);
    for api in APIS {
        for round in 0..20 {
            let say = random_turn(&mut rng);
            let (body, reply) = (body(api, &say, &mut rng), whole(200, say.whole(api, "s")));
            let expected = ask(Canned::new([reply]).client(api)).await.unwrap();
            assert_eq!((&expected.text, expected.calls.len()), (&say.text, say.calls.len()));

            let in_two = (0..if round == 0 { body.len() } else { 0 }).map(|at| chunked([&body[..at], &body[at..]]));
            for reply in in_two.chain([1, rng.usize(2..64)].map(|size| chunked(body.chunks(size)))) {
                assert_eq!(ask(Canned::new([reply]).client(api)).await.unwrap(), expected, "{api:?}, round {round}");
            }
        }
    }
}

#[tokio::test]
async fn a_stream_cut_at_any_byte_runs_all_of_its_calls_or_none() {
    let (mut rng, crm) = (fastrand::Rng::with_seed(7), Crm::default());
    let tools = crm.tools();
    for api in APIS {
        for round in 0..10 {
            let say = random_turn(&mut rng);
            let body = body(api, &say, &mut rng);
            let ending = ["finish_reason", "response.completed", "message_delta", "finishReason"].map(str::as_bytes);
            let end = (0..body.len()).find(|&at| ending.iter().any(|word| body[at..].starts_with(word))).unwrap();
            let cuts: Vec<_> =
                if round == 0 { (0..body.len()).collect() } else { (0..20).map(|_| rng.usize(..body.len())).collect() };
            for at in cuts.into_iter().chain([body.len()]) {
                crm.0.lock().unwrap().clear();
                let agent = Agent::new(Canned::new([chunked([&body[..at]])]).client(api), tools.clone());

                let error = agent.max_turns(1).run("Go.").await.unwrap_err();

                let ran: Vec<_> = crm.0.lock().unwrap().iter().map(ToString::to_string).collect();
                if let Stop::Failed(cause) = error.stop() {
                    assert!(at < body.len() && cause.kind() == ErrorKind::NetworkError, "{api:?} at {at}: {cause:?}");
                    assert_eq!((ran.len(), error.conversation().calls().count()), (0, 0));
                } else {
                    assert!(
                        at > end && ran.iter().eq(say.calls.iter().map(|[.., arguments]| arguments)),
                        "{api:?} at {at}"
                    );
                }
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn silence_times_out_sooner_in_a_stream() {
    for api in APIS {
        let mut reply = streamed(&says("Hello there.").events(api, "s")[..3]);
        reply.body_mut().push(None);
        let client = Canned::new([reply]).client(api);
        for (client, wait) in [
            (client.clone().streaming(true), 120),
            (client.clone().streaming(true).stall_timeout(secs(5)), 5),
            (client.clone().streaming(true).timeout(secs(9)), 9),
            (client.streaming(false), 600),
        ] {
            let start = Instant::now();
            assert_eq!((ask(client).await.unwrap_err().kind(), start.elapsed()), (ErrorKind::Timeout, secs(wait)));
        }
    }
}

/// The run's text as its reader gets it, with what is taken back in brackets.
pub(super) async fn read(model: impl Model) -> String {
    let (mut run, mut seen) = (Agent::new(model, Tools::new()).run("Hi").stream(), String::new());
    while let Some(event) = run.next().await {
        match event {
            Event::Text(text) => seen += &format!("{text}|"),
            Event::TextDiscarded(text) => seen += &format!("[{text}]"),
            _ => {}
        }
    }
    seen
}

#[tokio::test(start_paused = true)]
async fn the_text_of_a_broken_turn_is_taken_back_on_retry_on_failover_and_on_failure() {
    for api in APIS {
        let events = says("Wrong start").events(api, "s");
        let broken =
            streamed(&events[..=events.iter().position(|event| event.to_string().contains("\" star\"")).unwrap()]);
        let good = streamed(&says("All good.").events(api, "s"));
        let client = |replies: &[_]| Canned::new(replies.to_vec()).client(api);
        let (flaky, broken, good) = (client(&[broken.clone(), good.clone()]), client(&[broken]), client(&[good]));

        assert_eq!(read(RetryLayer::new().layer(flaky)).await, "Wrong| star|[Wrong star]All g|ood.|");
        assert_eq!(
            read(FallbackLayer::service(good).layer(broken.clone())).await,
            "Wrong| star|[Wrong star]All g|ood.|"
        );
        assert_eq!(read(broken).await, "Wrong| star|[Wrong star]");
    }
}
