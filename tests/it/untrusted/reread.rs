//! A write in doubt that is planned again, and whose reads give other values the second time.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tower_toolcall::{
    Call, ErrorKind, Reply,
    conversation::{CutAway, Entry},
    layer::{IdempotencyLayer, from_fn, idempotency::Settlement},
    model::Conversation,
    plan::Rules,
};

use super::{
    reworded::{send, summarising},
    *,
};

/// Each call gives its name with a new number.
fn counting(name: &'static str, effect: Effect) -> Tool {
    let count = AtomicUsize::new(1);
    Tool::from_fn(function(name, effect, &["of"]), move |_, _| {
        std::future::ready(Ok(format!("{name}{}", count.fetch_add(1, SeqCst))))
    })
}

/// Its first `send` ends in doubt.
fn bank(office: &Office) -> Tools {
    let account = Tool::from_fn(function("account", Effect::ReadOnly, &["of"]), |arguments, _| async move {
        Ok(arguments["of"].clone())
    });
    Tools::new().tool(account).tool(counting("balance", Effect::ReadOnly)).tool(send(office, true))
}

fn planner(tools: Tools, script: &[&str]) -> Planner {
    Planner::new(Agent::new(ScriptedModel::saying(script.iter().copied()), tools))
}

fn sending_balance(round: u8, owner: &str) -> String {
    let [account, balance, send] = ["account", "balance", "send"].map(|id| format!("{id}{round}"));
    plan([
        (&account, "account", json!({"of": owner})),
        (&balance, "balance", json!({"of": from(&account)})),
        (&send, "send", json!({"to": from(&account), "text": from(&balance)})),
    ])
}

#[tokio::test]
async fn a_value_that_a_repeated_read_has_changed_makes_no_new_write() {
    let sending = |round: u8, name: &str| {
        let [found, copy, send] = ["found", "copy", "send"].map(|id| format!("{id}{round}"));
        plan([
            (&found, "find", json!({"name": name})),
            (&copy, "find", json!({"name": from(&found)})),
            (&send, "send", json!({"to": {"$text": ["for ", from(&copy)]}, "text": "Hello."})),
        ])
    };
    for (second, sent) in [("ada", &["for ada12 Hello."][..]), ("bo", &["for ada12 Hello.", "for bo34 Hello."])] {
        let (office, reads) = (Office::default(), AtomicUsize::new(1));
        let find = Tool::from_fn(function("find", Effect::ReadOnly, &["name"]), move |arguments, _| {
            std::future::ready(Ok(format!("{}{}", arguments["name"].as_str().unwrap(), reads.fetch_add(1, SeqCst))))
        });
        let model = ScriptedModel::saying([&*sending(1, "ada"), "Unsure.", &sending(2, second), "Done."]);
        let planner = Planner::new(Agent::new(model, Tools::new().tool(find).tool(send(&office, true))));
        let stored = json!(planner.run("Greet Ada.").await.unwrap().conversation());
        planner.run("Go on.").continuing(serde_json::from_value(stored).unwrap()).await.unwrap();
        assert_eq!(office.done(), sent);
    }
}

#[tokio::test]
async fn however_the_later_plan_is_divided_or_spelt() {
    let balance = ("again", "balance", json!({"of": from("account1")}));
    let copy = ("copy", "account", json!({"of": from("again")}));
    let send = |text| ("send2", "send", json!({"to": "ada", "text": text}));
    let later = [
        vec![plan([balance.clone(), send(from("again"))])],
        vec![plan([balance.clone(), send(json!({"$text": [from("again")]}))])],
        vec![plan([balance, copy]), plan([send(from("copy"))])],
    ];
    for later in later {
        let (office, first) = (Office::default(), sending_balance(1, "ada"));
        let script = [&*first].into_iter().chain(later.iter().map(String::as_str)).chain(["Unsure."]);
        let answer = planner(bank(&office), &Vec::from_iter(script)).run("Go.").await.unwrap();
        assert_eq!(office.done(), ["ada balance1"], "{later:?}");
        assert_eq!(answer.steps().last().unwrap().id(), "send2");
    }
}

#[tokio::test]
async fn another_persons_write_runs_unless_the_earlier_reads_were_cut_away() {
    for (turns, owner, sent) in [(9, "bo", 2), (9, "ada", 1), (0, "ada", 1)] {
        let office = Office::default();
        let planner =
            planner(bank(&office), &[&sending_balance(1, "ada"), "Unsure.", &sending_balance(2, owner), "Done."]);
        let earlier: Conversation = planner.run("Go.").await.unwrap().conversation().last_turns(turns);
        planner.run("Go on.").continuing(earlier).await.unwrap();
        assert_eq!(office.done().len(), sent, "{turns} {owner}");
    }
}

#[tokio::test]
async fn nor_does_a_write_repeat_if_a_cut_falls_between_it_and_its_read() {
    let [reading, sending] =
        [plan([("b", "balance", json!({}))]), plan([("s", "send", json!({"to": "ada", "text": from("b")}))])];
    for turns in 0..4 {
        let office = Office::default();
        let planner = planner(bank(&office), &[&reading, &sending, "Unsure.", &reading, &sending, "Done."]);
        let earlier = planner.run("Go.").await.unwrap().conversation().last_turns(turns);
        planner.run("Go on.").continuing(earlier).await.unwrap();
        assert_eq!(office.done(), ["ada balance1"], "{turns}");
    }
}

#[tokio::test]
async fn or_if_its_read_is_a_write_that_a_model_may_repeat_or_stands_beside_a_write() {
    let sending = |round: u8| {
        let [order, balance, send] = ["order", "balance", "send"].map(|id| format!("{id}{round}"));
        let text = json!({"$text": [from(&order), " ", from(&balance)]});
        plan([
            (&order, "order", json!({})),
            (&balance, "balance", json!({})),
            (&send, "send", json!({"to": "me", "text": text})),
        ])
    };
    for balance in [counting("balance", Effect::ReadOnly), counting("balance", Effect::Writes).model_may_repeat()] {
        let office = Office::default();
        let tools = Tools::new().tool(counting("order", Effect::Writes)).tool(balance).tool(send(&office, true));
        planner(tools, &[&sending(1), &sending(2), "Unsure."]).run("Go.").await.unwrap();
        assert_eq!(office.done(), ["me order1 balance1"]);
    }
}

#[tokio::test]
async fn a_part_of_a_result_that_has_not_changed_tells_two_writes_apart() {
    let (office, reads) = (Office::default(), AtomicUsize::new(0));
    let list = Tool::from_fn(function("list", Effect::ReadOnly, &[]), move |_, _| {
        std::future::ready(Ok(json!({"people": ["ada", "bo"], "version": reads.fetch_add(1, SeqCst)})))
    });
    let greeting = |place: u8| {
        let [list, send] = ["list", "send"].map(|id| format!("{id}{place}"));
        let arguments = json!({"to": from(&format!("{list}/people/{place}")), "text": "Hello."});
        plan([(&list, "list", json!({})), (&send, "send", arguments)])
    };
    planner(bank(&office).tool(list), &[&greeting(0), &greeting(1), "Done."]).run("Go.").await.unwrap();
    assert_eq!(office.done(), ["ada Hello.", "bo Hello."]);
}

#[tokio::test]
async fn the_result_of_a_new_write_makes_a_new_write() {
    let office = Office::default();
    let ordering = plan([("new", "order", json!({})), ("ship", "send", json!({"to": "me", "text": from("new")}))]);
    let tools = bank(&office).tool(counting("order", Effect::Writes));
    let chat = chat_of(&planner(tools, &[&ordering, "Unsure.", &ordering, "Done."]));
    for message in ["Order one.", "Order another."] {
        chat.run(message).await.unwrap();
    }
    assert_eq!(office.done(), ["me order1", "me order2"]);
}

fn asking(office: &Office, script: &[&str]) -> Chat {
    let tools = bank(office).map(|tool| if tool.is_sink() { tool.needs_approval() } else { tool });
    chat_of(&planner(tools, script))
}

#[tokio::test]
async fn an_approver_is_told_of_the_doubt_though_the_first_was_approved_late_or_edited() {
    let (first, second) = (sending_balance(1, "ada"), sending_balance(2, "ada"));
    for decision in [Decision::approve("bo"), Decision::edit("bo", json!({"to": "ada", "text": "less"}))] {
        let office = Office::default();
        let chat = asking(&office, &[&first, "It waits.", &second]);
        assert!(!held(chat.run("Go.").await).may_repeat);
        let _ = chat.run("Hello?").await;
        decide(&chat, decision).await;
        assert!(held(chat.resume().await).may_repeat);
        assert_eq!(office.done().len(), 1);
    }
}

#[tokio::test]
async fn and_of_a_twin_that_waits_too() {
    for (owner, may_repeat) in [("ada", true), ("bo", false)] {
        let chat = asking(&Office::default(), &[&sending_balance(1, "ada"), &sending_balance(2, owner)]);
        for message in ["Go.", "Hello?"] {
            chat.run(message).await.unwrap_err();
        }
        let told = Vec::from_iter(chat.waiting().await.unwrap().iter().map(|waiting| waiting.call.may_repeat));
        assert_eq!(told, [may_repeat; 2]);
    }
}

/// Each `send` takes effect, and its result is lost.
fn losing(office: &Office) -> Tools {
    let send = send(office, false).layer(from_fn(|call: Call, next| async move {
        let _: Reply = next.run(call).await?;
        Err::<Reply, _>(Error::from(ErrorKind::ResultLost))
    }));
    bank(office).filter(|function| function.name() != "send").tool(send)
}

#[tokio::test]
async fn a_write_whose_result_is_lost_is_not_made_again_in_its_run_or_a_later_one() {
    let office = Office::default();
    let [first, second, third] = [1, 2, 3].map(|round| sending_balance(round, "ada"));
    let other = sending_balance(4, "bo");
    let chat = chat_of(&planner(losing(&office), &[&first, &second, "Sent.", &third, "It was.", &other, "Sent."]));
    for message in ["Go.", "Was it sent?"] {
        let answer = chat.run(message).await.unwrap();
        // The new balance was not sent, so the model must not be told that this call took effect.
        assert_eq!(answer.steps().last().unwrap().envelope().result().unwrap_err().kind(), ErrorKind::NotRun);
        assert_eq!(office.done(), ["ada balance1"]);
    }
    chat.run("Now Bo.").await.unwrap();
    assert_eq!(office.done(), ["ada balance1", "bo balance4"]);
}

#[tokio::test]
async fn unless_a_person_who_is_told_of_it_approves() {
    for asking in [|agent: Agent| agent.rules(Rules::new().ask_before_repeating()), Agent::guard_untrusted] {
        let office = Office::default();
        let model = ScriptedModel::saying([&*sending_balance(1, "ada"), "Sent.", &sending_balance(2, "ada"), "Sent."]);
        let chat = chat_of(&Planner::new(asking(Agent::new(model, losing(&office)))));
        chat.run("Go.").await.unwrap();
        let asked = held(chat.run("Again.").await);
        assert!(asked.may_repeat && asked.reason.contains("an earlier call took effect"), "{asked:?}");
        decide(&chat, Decision::approve("bo")).await;
        chat.resume().await.unwrap();
        assert_eq!(office.done(), ["ada balance1", "ada balance2"]);
    }
}

#[tokio::test]
async fn after_a_cut_a_lost_result_is_still_known_to_have_happened() {
    let office = Office::default();
    let same = plan([("send", "send", json!({"to": "ada", "text": "balance1"}))]);
    let script = [&*sending_balance(1, "ada"), "Sent.", &same, &sending_balance(2, "ada"), "It was."];
    let planner = planner(losing(&office), &script);
    let cut = planner.run("Go.").await.unwrap().conversation().last_turns(0).last_turns(0);
    let first = cut.entries().first();
    assert!(
        matches!(first, Some(Entry::CutAway(CutAway { key, is_result_lost: true, .. })) if key.function() == "send")
    );
    let chat = chat_of(&planner);
    chat.import(serde_json::from_value::<Conversation>(json!(cut)).unwrap()).await.unwrap();
    let answer = chat.run("Again.").await.unwrap();
    let failures = answer.steps().iter().filter_map(|step| step.envelope().result().err().map(Error::kind));
    assert_eq!(Vec::from_iter(failures), [ErrorKind::ResultLost, ErrorKind::NotRun]);
    assert_eq!((office.done().len(), chat.unknown_writes().await.unwrap().len()), (1, 0));
}

#[tokio::test]
async fn a_write_that_a_person_edited_is_known_by_what_the_model_asked_for() {
    for tools in [losing, bank] {
        let office = Office::default();
        let first_only = Rules::new().arguments("send", |arguments: Value, _| match arguments["text"].as_str() {
            Some("balance1") => Err(Error::needs_approval("It is a lot.")),
            _ => Ok(()),
        });
        let [first, second, third] = [1, 2, 3].map(|round| sending_balance(round, "ada"));
        let same = plan([("send", "send", json!({"to": "ada", "text": "balance1"}))]);
        let model = ScriptedModel::saying([&*first, &second, "Done.", &third, &same, "Done."]);
        let agent = Agent::new(model, tools(&office));
        let chat = chat_of(&Planner::new(agent.clone().rules(first_only)));
        held(chat.run("Go.").await);
        decide(&chat, Decision::edit("bo", json!({"to": "cy", "text": "balance1"}))).await;
        let whole = chat.resume().await.unwrap();
        let cut = serde_json::from_value(json!(whole.conversation().last_turns(0))).unwrap();
        let later = Planner::new(agent).run("Again.").continuing(cut).await.unwrap();
        assert_eq!(office.done(), ["cy balance1"]);
        // Nothing was sent to Ada, and the model must not think so.
        for answer in [whole, later] {
            let told = answer.steps().last().unwrap().envelope().to_string();
            assert!(told.contains("A person had changed the arguments"), "{told}");
        }
    }
}

#[tokio::test]
async fn a_guarded_planner_asks_about_a_reworded_write_whose_result_is_lost_and_an_approval_releases_it() {
    let office = Office::default();
    let tools = losing(&office).map(|tool| if tool.is_sink() { tool.takes_untrusted(["/text"]) } else { tool });
    let model =
        ScriptedModel::saying([&*summarising(1, "me"), "One.", &summarising(2, "me"), "Two.", "Done.", "Sent."]);
    let chat = chat_of(&Planner::new(Agent::new(model, tools.tool(read_mail())).guard_untrusted()));
    assert!(held(chat.run("Go.").await).may_repeat);
    decide(&chat, Decision::approve("bo")).await;
    chat.resume().await.unwrap();
    assert_eq!(office.done(), ["me One.", "me Two."]);
}

#[tokio::test]
async fn a_write_that_was_cut_away_is_held_back_under_a_new_schema() {
    // The old arguments still fit the schema only if the new parameter is optional.
    for (tools, required) in [losing, bank].into_iter().flat_map(|tools| [(tools, json!(["from"])), (tools, json!([]))])
    {
        let (office, arguments) = (Office::default(), json!({"to": "ada", "text": "Hello."}));
        let first = Agent::new(ScriptedModel::new().call("send", &arguments).say("Done."), tools(&office));
        let cut = json!(first.run("Go.").await.unwrap().conversation().last_turns(0));

        let mut schema = function("send", Effect::Writes, &["to", "text", "from"]).parameters().clone();
        schema["required"] = required;
        let send = Tool::new(
            Definition::new("send", "Sends.", schema),
            office.sink("send", Effect::Writes, &["to", "text", "from"]),
        );
        let model =
            ScriptedModel::new().call("send", json!({"to": "ada", "text": "Hello.", "from": "me"})).say("Done.");
        Agent::new(model, Tools::new().tool(send))
            .run("Again.")
            .continuing(serde_json::from_value(cut).unwrap())
            .await
            .unwrap();
        assert_eq!(office.done(), ["ada Hello."]);
    }
}

#[tokio::test]
async fn an_edit_is_remembered_wherever_a_cut_falls_and_one_settlement_releases_it() {
    for turns in 0..4 {
        let (office, asked) = (Office::default(), json!({"to": "ada", "text": "Hello."}));
        let model = ScriptedModel::new().call("send", &asked).say("It waits.").say("Unsure.");
        let agent = Agent::new(model, Tools::new().tool(send(&office, true).needs_approval()));
        let chat = agent.conversation(&MemoryStore::new(), "ada", "first");
        held(chat.run("Go.").await);
        chat.run("Hello?").await.unwrap();
        decide(&chat, Decision::edit("bo", json!({"to": "cy", "text": "Hello."}))).await;
        let cut = chat.resume().await.unwrap().conversation().last_turns(turns);

        let model = ScriptedModel::new().call("send", &asked).say("Unsure.").call("send", &asked).say("Sent.");
        let chat = Agent::new(model, bank(&office)).conversation(&MemoryStore::new(), "ada", "later");
        chat.import(cut).await.unwrap();
        chat.run("Again.").await.unwrap();
        let [unknown] = &chat.unknown_writes().await.unwrap()[..] else { panic!("{turns}") };
        assert_eq!(office.done(), ["cy Hello."], "{turns}");
        chat.settle(&unknown.id, "bo", Settlement::DidNotHappen).await.unwrap();
        chat.run("Again.").await.unwrap();
        assert_eq!(office.done(), ["cy Hello.", "ada Hello."], "{turns}");
    }
}

#[tokio::test]
async fn the_reconcile_hook_is_asked_when_the_model_sends_its_own_version_of_an_edited_write() {
    let (office, asked) = (Office::default(), json!({"to": "ada", "text": "Hello."}));
    let records = IdempotencyLayer::new().reconcile(|_| async { Ok(Settlement::DidNotHappen) });
    let model = ScriptedModel::new().call("send", &asked).call("send", &asked);
    let agent = Agent::new(model, Tools::new().tool(send(&office, true).layer(records).needs_approval()));
    let chat = agent.conversation(&MemoryStore::new(), "ada", "first");
    held(chat.run("Go.").await);
    decide(&chat, Decision::edit("bo", json!({"to": "cy", "text": "Hello."}))).await;
    held(chat.resume().await);
    assert!(chat.unknown_writes().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_cut_does_not_take_a_lost_write_for_its_approved_repeat() {
    let (office, asked) = (Office::default(), json!({"to": "ada", "text": "Hello."}));
    let sending = |tools| Agent::new(ScriptedModel::new().call("send", &asked).say("Done."), tools);
    let lost = sending(losing(&office)).run("Go.").await.unwrap().into_conversation();

    let chat = sending(bank(&Office::default())).rules(Rules::new().ask_before_repeating()).conversation(
        &MemoryStore::new(),
        "ada",
        "first",
    );
    chat.import(lost).await.unwrap();
    held(chat.run("Again.").await);
    decide(&chat, Decision::approve("bo")).await;
    let cut = chat.resume().await.unwrap().conversation().last_turns(2);

    let chat = sending(bank(&office)).conversation(&MemoryStore::new(), "ada", "later");
    chat.import(cut).await.unwrap();
    chat.settle(&chat.unknown_writes().await.unwrap()[0].id, "bo", Settlement::DidNotHappen).await.unwrap();
    chat.run("Once more.").await.unwrap();
    assert_eq!(office.done(), ["ada Hello."]);
}

#[tokio::test]
async fn a_planner_is_told_of_an_edit_that_made_its_step_an_earlier_write() {
    let office = Office::default();
    let [first, second] = [("a", "bo"), ("b", "cy")].map(|(id, to)| plan([(id, "pay", json!({"to": to}))]));
    let model = ScriptedModel::saying([&*first, &second, "Done."]);
    let chat = chat_of(&Planner::new(Agent::new(model.clone(), office.tools().map(Tool::needs_approval))));
    held(chat.run("Pay.").await);
    decide(&chat, Decision::approve("ada")).await;
    held(chat.resume().await);
    decide(&chat, Decision::edit("ada", json!({"to": "bo"}))).await;
    chat.resume().await.unwrap();
    assert_eq!(office.done(), ["pay bo"]);
    assert!(last_clean_prompt(&model).contains(r#"A person changed the arguments of "b" (pay) to {"to":"bo"}."#));
}
