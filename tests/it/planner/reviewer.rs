use tower_toolcall::{ErrorKind, agent::Reviewer, plan::Rules};

use super::*;

fn reviewed(replies: &[&str], reviewer: &ScriptedModel, shop: &Shop) -> Planner {
    let rules = Rules::new().review(Reviewer::new(reviewer.clone()).constraint("Only order 2.")).max_steps(1);
    Planner::new(Agent::new(saying(replies), shop.tools()).rules(rules)).plans_only()
}

#[tokio::test(start_paused = true)]
async fn it_sees_only_plans_that_passed_the_cheap_checks_and_its_objections_are_fed_back() {
    let reviewer = saying(&[r#"{"approved": false, "problems": ["wrong order"]}"#, r#"{"approved": true}"#]);
    let (unsound, too_long) = (plan(&[("a", "steal", 1)]), plan(&[("a", "look", 1), ("b", "look", 2)]));
    let (wrong, right, shop) = (plan(&[("a", "refund", 1)]), plan(&[("a", "refund", 2)]), Shop::default());
    let planner = reviewed(&[&unsound, &too_long, &wrong, &right, "Done."], &reviewer, &shop).attempts(4);
    let answer = planner.run("Refund my kettle.").await.unwrap();
    assert_eq!(shop.started(), ["refund 2"]);
    assert!(feedback(answer.conversation())[2].contains("wrong order"));

    let [prompt, _] = &reviewer.prompts()[..] else { panic!("the reviewer was not asked twice") };
    let Entry::User(material) = &prompt.conversation.entries()[0] else { panic!("{prompt:?}") };
    assert!(material.contains("Refund my kettle.") && material.contains(r#"refund({\"order\":1})"#), "{material}");
    assert!(prompt.instructions.as_ref().unwrap().contains("Only order 2."));
}

#[tokio::test(start_paused = true)]
async fn a_reviewer_that_fails_or_talks_nonsense_has_not_approved() {
    for reviewer in [
        ScriptedModel::new().fail(ErrorKind::Transient),
        saying(&["Approved!", "Yes, approved."]),
        saying(&["{}", r#"{"approved": "maybe"}"#]),
        saying(&[r#"{"approved": true, "problems": ["it refunds the wrong order"]}"#]),
        saying(&[r#"{"approved": false}"#]),
        saying(&[""]),
    ] {
        let shop = Shop::default();
        let error =
            reviewed(&[&plan(&[("a", "refund", 2)])], &reviewer, &shop).attempts(1).run("Go.").await.unwrap_err();
        assert_eq!(flaws(&error), [Flaw::Rule]);
        assert!(shop.started().is_empty());
    }
}
