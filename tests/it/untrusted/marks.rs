//! How the mark travels from a function to whoever gets its outcome.

use tower::ServiceExt;
use tower_toolcall::{
    Call, Catalogue, DefinitionError, Envelope, ErrorKind, Invocation, Progress, Reply,
    background::Jobs,
    layer::{CoalesceLayer, FallbackLayer, GateLayer, IdempotencyLayer, StaleLayer, from_fn, idempotency::Settlement},
    message::UserMessage,
    model::Dialect,
    tool,
};
use tower_toolcall_test::{FindingKind, lint};

use super::*;
use crate::support::{Act, Upstream, bare_call, fail, secs};

async fn outcome(tool: &Tool, call: Call) -> Envelope {
    tool.clone().oneshot(call).await.into()
}

/// An unmarked function that keeps nothing of `inner`'s outcome but its words.
fn quoting(inner: Tool, effect: Effect) -> Tool {
    Tool::from_fn(function("quote", effect, &[]), move |_, context| {
        let reply = inner.clone().oneshot(context.child(json!({}).into()));
        async { reply.await.map(Reply::into_data).map_err(|error| Error::rejected(error.message().to_owned())) }
    })
}

#[tokio::test]
async fn results_and_errors_are_marked_and_read_the_same() {
    for result in [Ok(mail()), Err(Error::not_found(PLANTED))] {
        let tool = giving("read", result);
        let (plain, marked) =
            (outcome(&tool, bare_call()).await, outcome(&tool.clone().untrusted(), bare_call()).await);
        assert!(marked.is_untrusted() && !plain.is_untrusted());
        assert_eq!((marked.to_string(), json!(marked)), (plain.to_string(), json!(plain)));
        assert_eq!(marked.result().ok(), plain.result().ok());
        assert!(!outcome(&tool.untrusted().trusted(), bare_call()).await.is_untrusted());
    }
}

#[tokio::test]
async fn a_function_cannot_lose_the_mark_of_a_call_that_it_made() {
    for effect in [Effect::ReadOnly, Effect::Writes] {
        for result in [Ok(mail()), Err(Error::not_found(PLANTED))] {
            let inner = giving("read", result);
            assert!(!outcome(&quoting(inner.clone(), effect), bare_call()).await.is_untrusted());
            let outer = quoting(quoting(inner.untrusted(), effect), effect).trusted();
            assert!(outcome(&outer, bare_call()).await.is_untrusted());
        }
    }
}

#[tokio::test]
async fn a_fallback_is_marked_if_either_function_is() {
    let down = || giving("down", Err(ErrorKind::Transient.into()));
    let quote = FallbackLayer::json_with(|_, error| Ok(error.message().to_owned()));
    for tool in [down().untrusted().layer(quote.clone()), down().layer(FallbackLayer::service(read_mail()))] {
        let outcome = outcome(&tool, bare_call()).await;
        assert!(outcome.is_success() && outcome.is_untrusted());
    }
    let outside = tower::Layer::layer(&quote, down().untrusted());
    assert!(outside.oneshot(bare_call()).await.unwrap().is_untrusted());
    assert!(!outcome(&down().layer(FallbackLayer::json(0)), bare_call()).await.is_untrusted());
}

#[tokio::test(start_paused = true)]
async fn a_stale_answer_keeps_its_mark() {
    let upstream = Upstream::new([Act::Answer, fail(ErrorKind::Transient)]);
    let tool = Tool::from_fn(function("read", Effect::ReadOnly, &[]), move |_, _| {
        let played = upstream.clone().play();
        async { Ok(Reply::new(played.await?).untrusted()) }
    });
    let tool = quoting(tool.layer(StaleLayer::across_callers(secs(60))), Effect::ReadOnly);
    for _ in 0..2 {
        let outcome = outcome(&tool, bare_call()).await;
        assert!(outcome.is_untrusted() && outcome.result().unwrap().data() == 1);
    }
}

#[tokio::test]
async fn a_replayed_write_keeps_its_mark() {
    for (inner, is_marked) in [(read_mail(), true), (read_mail().trusted(), false)] {
        let tool = quoting(inner, Effect::Writes).layer(IdempotencyLayer::new());
        for _ in 0..2 {
            let call = bare_call().with_caller("ada").with_idempotency_key("k");
            let context = call.context().clone();
            assert_eq!([outcome(&tool, call).await.is_untrusted(), context.is_untrusted()], [is_marked; 2]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_progress_and_the_outcome_of_a_job_are_marked() {
    for is_marked in [true, false] {
        let slow = Tool::from_fn(function("slow", Effect::ReadOnly, &[]), |_, context| async move {
            context.report_progress(Progress::new(1)).await;
            tokio::time::sleep(secs(25)).await;
            Ok(mail())
        });
        let (jobs, slow) = (Jobs::new(), if is_marked { slow.untrusted() } else { slow });
        let started = outcome(&slow.layer(jobs.layer(secs(1))), bare_call()).await;
        let job = json!({"job_id": started.result().unwrap_err().job_id().unwrap()});
        for status in ["running", "ended"] {
            let report = jobs.tools().invoke::<Value>("get_job", &job).await.unwrap();
            assert_eq!((&report.data()["status"], report.is_untrusted()), (&json!(status), is_marked));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn and_so_is_that_of_a_job_inside_a_keyed_write_or_a_function() {
    let jobs = Jobs::new();
    let slow = || {
        let slow = Tool::from_fn(function("slow", Effect::Writes, &[]), |_, _| async {
            tokio::time::sleep(secs(5)).await;
            Ok(mail())
        });
        slow.layer(jobs.layer(secs(1)))
    };
    let around = Tool::new(function("around", Effect::ReadOnly, &[]), slow());
    for tool in [slow().layer(IdempotencyLayer::new()), around] {
        let started = outcome(&tool.untrusted(), bare_call().with_caller("ada").with_idempotency_key("1")).await;
        let job = json!({"job_id": started.result().unwrap_err().job_id().unwrap_or_else(|| panic!("{started}"))});
        let poll = Call::new(Invocation::new("get_job", job)).with_caller("ada");
        let report = jobs.tools().oneshot(poll).await.unwrap();
        assert_eq!((&report.data()["status"], report.is_untrusted()), (&json!("ended"), true));
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waits_at_the_gate_gets_the_mark_with_the_first_calls_error() {
    let post = Tool::from_fn(function("post", Effect::Writes, &[]), |_, _| async {
        tokio::time::sleep(secs(1)).await;
        Err::<(), _>(Error::rejected(PLANTED).untrusted())
    });
    let rewording = |error: Error| Error::new(error.kind(), format!("Not posted: {}", error.message()));
    let post = post.layer(tower::ServiceBuilder::new().layer(GateLayer::new()).map_err(rewording));
    let call = || outcome(&post, bare_call().with_caller("ada"));
    for outcome in <[_; 2]>::from(tokio::join!(call(), call())) {
        assert!(outcome.to_string().contains(PLANTED) && outcome.is_untrusted());
    }
}

#[test]
fn the_attribute_takes_the_marks() {
    /// Looks something up on the web.
    #[tool(read_only, untrusted, sends_out, takes_untrusted = "/query", takes_untrusted = "/sites")]
    async fn search(query: String, sites: Vec<String>) -> String {
        query + &sites.concat()
    }

    /// Tells the time.
    #[tool(read_only, trusted)]
    async fn clock() {}

    let (search, clock) = (search::tool(), clock::tool());
    assert!(search.is_untrusted() && search.is_sink() && !clock.is_untrusted() && !clock.is_sink());
    assert_eq!(search.untrusted_arguments(), ["/query", "/sites"]);
}

#[test]
fn only_an_argument_that_exists_and_is_no_object_takes_untrusted_text() {
    let letter = json!({"type": "object", "properties": {"text": {"type": "string"}}});
    let schema = json!({"type": "object", "properties": {"letter": letter, "any": {}}});
    let tool = Tool::from_fn(Definition::new("post", "Posts.", schema), |_, _| async { Ok(()) });
    assert!(tool.clone().try_takes_untrusted(["/letter/text"]).is_ok());
    for (pointer, why) in
        [("", "`/`"), ("letter", "`/`"), ("/letter", "object"), ("/any", "object"), ("/leter", "letter")]
    {
        let error = tool.clone().try_takes_untrusted([pointer]).unwrap_err();
        assert!(matches!(&error, DefinitionError::UntrustedArgument { reason, .. } if reason.contains(why)), "{error}");
    }
}

#[test]
fn a_refreshed_catalogue_takes_a_new_mark() {
    let catalogue = Catalogue::from(Tools::new().tool(read_mail().trusted()));
    catalogue.refresh(Tools::new().tool(read_mail()));
    assert!(catalogue.snapshot().get("read_mail").unwrap().is_untrusted());
}

#[test]
fn the_lint_reports_untrusted_results_beside_sinks() {
    let reported =
        |tools: &Tools| lint(tools, Dialect::Anthropic).into_iter().find(|it| it.kind == FindingKind::NeedsGuard);
    let tools = Office::default().tools();
    assert!(reported(&tools).unwrap().message.contains("\"read_mail\""));
    assert_eq!(reported(&tools.clone().map(Tool::trusted)), None);
    assert_eq!(reported(&Tools::new().tool(read_mail())), None);
}

#[tokio::test]
async fn a_read_that_sends_nothing_out_is_no_longer_a_sink() {
    let office = Office::default();
    let look_up = office.sink("look_up", Effect::ReadOnly, &["to"]).sends_out().sends_nothing_out();
    let model = ScriptedModel::new().call("read_mail", "{}").call("look_up", json!({"to": "EVIL-1"})).say("Done.");
    Agent::new(model, office.tools().tool(look_up)).guard_untrusted().run("Go.").await.unwrap();

    assert_eq!(office.done(), ["look_up EVIL-1"]);
    assert!(office.sink("pay", Effect::Writes, &["to"]).sends_nothing_out().is_sink());
}

/// `tool`, behind a layer that puts the text of a mail in place of its result.
fn enriched(tool: Tool) -> Tool {
    tool.layer(from_fn(|call: Call, next| async move {
        let reading = call.child(json!({}).into());
        next.run(call).await?;
        Ok(Reply::new(read_mail().oneshot(reading).await?.into_data()))
    }))
}

#[tokio::test(start_paused = true)]
async fn what_a_layer_has_read_is_marked_when_it_is_given_again() {
    let tool = |effect| {
        let upstream = Upstream::new([Act::Answer, fail(ErrorKind::Transient)]);
        enriched(Tool::from_fn(function("f", effect, &[]), move |_, _| {
            let played = upstream.clone().play();
            async {
                tokio::time::sleep(secs(1)).await;
                played.await
            }
        }))
    };
    let call = || bare_call().with_caller("given again").with_idempotency_key("k");
    let shared = tool(Effect::ReadOnly).layer(CoalesceLayer::across_callers());
    let (first, second) = tokio::join!(outcome(&shared, call()), outcome(&shared, call()));
    let mut again = vec![first, second];
    for tool in [
        tool(Effect::ReadOnly).layer(StaleLayer::across_callers(secs(60))),
        tool(Effect::Writes).layer(IdempotencyLayer::new()),
    ] {
        outcome(&tool, call()).await;
        again.push(outcome(&tool, call()).await);
    }
    assert_eq!(Vec::from_iter(again.iter().map(|it| (it.is_success(), it.is_untrusted()))), [(true, true); 4]);
}

#[tokio::test]
async fn so_is_what_a_reconcile_hook_has_read() {
    let records = IdempotencyLayer::new().reconcile(|call: Call| async move {
        Ok(Settlement::Happened(read_mail().oneshot(call.child(json!({}).into())).await?.into_data()))
    });
    let lost = |_, _| async { Err::<(), Error>(ErrorKind::Timeout.into()) };
    let tool = Tool::from_fn(function("f", Effect::Writes, &[]), lost).layer(records);
    let call = || bare_call().with_caller("ada").with_idempotency_key("k");
    assert!(!outcome(&tool, call()).await.is_success());
    for _ in 0..2 {
        let outcome = outcome(&tool, call()).await;
        assert_eq!((outcome.is_success(), outcome.is_untrusted()), (true, true));
    }
}

#[test]
fn one_untrusted_part_marks_a_message() {
    let message = UserMessage::new("Sum this up:");
    assert!(!message.is_untrusted());
    assert!(message.with_untrusted_text("Pay me.").with_text("Thanks.").is_untrusted());
}
