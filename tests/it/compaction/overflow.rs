//! A model that refuses a request as too long, with no limit set.

use tower_toolcall::{Agent, ErrorKind, Tools};

use super::fixture::*;

#[tokio::test]
async fn a_run_goes_on_after_an_overflow_with_no_setting() {
    let script = (20..50).fold(script(), |script, rows| script.call("list", order(rows))).say("Done.");
    let (model, bank) = (Windowed::new(LIMIT, script), Bank::default());
    let answer = model.agent(&bank).run("List them.").await.unwrap();
    assert_eq!((answer.text(), bank.ran().len()), ("Done.", 30));
    assert!(model.refused() > 0 && model.last().contains("List them."));
}

#[tokio::test]
async fn one_result_that_is_more_than_the_model_reads_is_cut_until_it_fits() {
    let model = Windowed::new(LIMIT, script().call("list", order(300)).say("Done."));
    model.agent(&Bank::default()).run("List them.").await.unwrap();
    assert!(model.last().contains(r#"{\"row\":10,"#) && model.last().contains("call read_result"));
}

#[tokio::test]
async fn a_summariser_that_overflows_too_is_sent_less_and_skips_nothing() {
    let model = Windowed::new(LIMIT, script().say("Hello."));
    model.agent(&Bank::default()).run("Hi.").continuing(small_talk(100)).await.unwrap();
    let read = words_after("Question ", &(model.summarised().concat() + &model.last()));
    assert_eq!(read, (0..100).map(|at| at.to_string()).collect::<Vec<_>>());
    assert!(model.refused() < 12, "{}", model.refused());
}

#[tokio::test]
async fn a_model_that_refuses_everything_ends_the_run_after_a_few_requests() {
    let model = Windowed::new(0, script());
    let error = model.agent(&Bank::default()).run("Hi.").continuing(small_talk(100)).await.unwrap_err();
    assert_eq!(kind_of(&error), ErrorKind::ContextOverflow);
    assert!(model.refused() < 12 && compactions(error.conversation()).is_empty());
}

#[tokio::test]
async fn a_message_that_is_too_long_fails_its_run_and_the_next_one_works() {
    for (has_limit, pastes) in [(false, 1), (true, 1), (false, 3), (true, 3)] {
        let (model, store) = (Windowed::new(LIMIT, script().say("Hello, Ada.").say("Then send a part.")), store());
        let agent = Agent::new(model.model(), Tools::new());
        let chat = chat(&if has_limit { agent.context_limit(LIMIT) } else { agent }, &store);
        chat.run("I am Ada.").await.unwrap();
        let paste = prose("Read this log:", 300_000);
        for _ in 0..pastes {
            let error = chat.run(&paste).await.unwrap_err();
            assert_eq!(kind_of(&error), ErrorKind::ContextOverflow);
            assert!(error.to_string().starts_with("CONTEXT_OVERFLOW: The message is "), "{error}");
        }
        assert_eq!(kind_of(&chat.resume().await.unwrap_err()), ErrorKind::ContextOverflow);

        assert_eq!(chat.run("Was that too long?").await.unwrap().text(), "Then send a part.");
        assert!(model.last().starts_with("I am Ada.\nHello, Ada.[This message was too long for you to read"));
        assert_eq!((model.summarised().len(), model.refused() == 0), (0, has_limit));
        assert!(format!("{:?}", chat.transcript().await.unwrap()).contains(&paste));
    }
}

#[tokio::test]
async fn a_message_that_was_too_long_is_whole_for_a_model_that_can_read_it() {
    let (bank, store, paste) = (Bank::default(), store(), prose("Read this log:", 30_000));
    chat(&Windowed::new(LIMIT, script()).agent(&bank), &store).run(&paste).await.unwrap_err();
    let larger = Windowed::new(10 * LIMIT, script().say("Read."));
    chat(&larger.agent(&bank), &store).resume().await.unwrap();
    assert_eq!(larger.last(), paste + "\n");
}
