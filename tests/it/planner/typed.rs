use tower_toolcall::{
    CallContext, Error,
    plan::{Rule, Rules},
};

use super::*;

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Offer {
    cents: u32,
}

fn within_budget(offer: Offer, _: tower_toolcall::CallContext) -> Result<(), Error> {
    if offer.cents > 50 { Err(Error::rejected("the budget is 50")) } else { Ok(()) }
}

#[tokio::test]
async fn each_flaw_is_fed_back_in_its_own_words_and_the_error_holds_every_attempt() {
    let replies = ["A mug.", r#"{"cents": "few"}"#, r#"{"cents": 99}"#];
    let model = saying(&replies);
    let run = Agent::new(model.clone(), Tools::new()).run("A gift?").typed::<Offer>().check(within_budget);
    let error = run.await.unwrap_err();
    assert_eq!(flaws(&error), [Flaw::Format, Flaw::Schema, Flaw::Rule]);
    let Stop::Invalid(attempts) = error.stop() else { unreachable!() };
    assert!(attempts.iter().map(|attempt| &attempt.text).eq(replies));
    assert_eq!(attempts[1].problems[0].path(), "/cents");
    let told = feedback(error.conversation());
    assert!(told[0].contains("could not be read as JSON") && told[1].contains("does not fit"));
    assert!(told[2].contains("breaks a rule") && told[2].contains("the budget is 50"));
    assert_eq!(feedback(&model.prompts()[2].conversation), told[..2]);
}

#[tokio::test]
async fn an_answer_is_repaired_like_arguments() {
    for reply in ["Here it is:\n```json\n{\"cents\": 45}\n```\nEnjoy!", "{Cents: '45',}", r#""{\"cents\": 45}""#] {
        let answer = Agent::new(saying(&[reply]), Tools::new()).run("A gift?").typed::<Offer>().await.unwrap();
        assert_eq!(answer.into_value(), Offer { cents: 45 });
    }
}

#[tokio::test]
async fn what_only_the_rust_type_refuses_is_a_schema_flaw_with_a_reason() {
    let run = Agent::new(saying(&[r#""nowhere""#]), Tools::new()).run("Where?").typed::<std::net::IpAddr>();
    let error = run.attempts(1).await.unwrap_err();
    assert_eq!(flaws(&error), [Flaw::Schema]);
    assert!(feedback(error.conversation())[0].contains("IP address"));
}

#[tokio::test]
async fn a_plan_has_the_same_three_flaws() {
    let shop = Shop::default();
    let model = saying(&["No plan.", &plan(&[("a", "steal", 1)]), &plan(&[("a", "refund", 1)])]);
    let agent = Agent::new(model.clone(), shop.tools()).rules(Rules::new().read_only());
    let error = Planner::new(agent).plans_only().run("Refund 1.").await.unwrap_err();
    assert_eq!(flaws(&error), [Flaw::Format, Flaw::Schema, Flaw::Rule]);
    assert!(shop.started().is_empty());
    assert!(!model.prompts()[0].instructions.as_ref().unwrap().contains("answer it instead"));
}

#[tokio::test]
async fn a_rule_on_an_answer_may_be_a_type() {
    struct AtMost(u8);

    impl Rule<u8> for AtMost {
        async fn check(&self, answer: &u8, _: &CallContext) -> Result<(), Error> {
            if *answer <= self.0 { Ok(()) } else { Err(Error::rejected("That is too many.")) }
        }
    }

    let answer =
        Agent::new(saying(&["9", "3"]), Tools::new()).run("How many?").typed::<u8>().rule(AtMost(5)).await.unwrap();
    assert_eq!(*answer.value(), 3);
    assert!(feedback(answer.conversation())[0].contains("That is too many."));
}
