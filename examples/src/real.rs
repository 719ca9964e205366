use tower::Layer;
use tower_toolcall::{
    layer::RetryLayer,
    model::{Client, Model},
};

/// The command-line arguments that put a question to a real model.
#[derive(Debug, clap::Args)]
pub struct RealModel {
    /// Ask this model at OPENAI_BASE_URL (with OPENAI_API_KEY, if set) instead of playing the script
    #[arg(long, value_name = "NAME", requires = "question")]
    model: Option<String>,
    /// What to ask the model
    #[arg(requires = "model")]
    question: Option<String>,
}

impl RealModel {
    /// The model and the question, if they were given.
    pub fn chosen(self) -> Option<(impl Model, String)> {
        Some((real_model(self.model?), self.question?))
    }
}

/// The model of this name at `OPENAI_BASE_URL`, with retries.
pub fn real_model(name: String) -> impl Model {
    RetryLayer::new().layer(Client::chat_completions(name))
}
