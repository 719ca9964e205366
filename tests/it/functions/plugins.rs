use std::sync::{Arc, Mutex};

use serde_json::json;
use tower_toolcall::{Definition, Effect, Plugin, plugin};

#[derive(Default)]
struct Notes {
    title: String,
    lines: Mutex<Vec<String>>,
}

#[plugin]
impl Notes {
    /// Adds a line.
    #[tool(writes)]
    async fn add(
        &self,
        /// The line.
        line: &str,
    ) -> usize {
        self.lines.lock().unwrap().push(line.to_owned());
        self.count()
    }

    /// The title.
    #[tower_toolcall::tool(read_only, name = "get_title")]
    fn title(&self) -> &str {
        &self.title
    }

    /// The longest line allowed.
    #[tool(read_only)]
    async fn width() -> u8 {
        80
    }

    /// Is not compiled.
    #[cfg(false)]
    #[tool(read_only)]
    async fn absent(&self) {}

    fn count(&self) -> usize {
        self.lines.lock().unwrap().len()
    }
}

#[test]
fn only_marked_methods_become_tools() {
    let manifest = Notes::default().into_tools().manifest();
    assert_eq!(manifest.iter().map(Definition::name).collect::<Vec<_>>(), ["add", "get_title", "width"]);
    assert_eq!(manifest[0].effect(), Effect::Writes);
    assert_eq!(manifest[0].parameters()["properties"], json!({"line": {"type": "string", "description": "The line."}}));
}

#[tokio::test]
async fn the_tools_and_the_host_share_one_object() {
    let notes = Arc::new(Notes { title: "Shopping".into(), ..Notes::default() });
    let tools = notes.to_tools();
    notes.add("milk").await;
    assert_eq!(tools.invoke::<usize>("add", json!({"line": "eggs"})).await.unwrap().into_data(), 2);
    assert_eq!(notes.count(), 2);
    assert_eq!(tools.invoke::<String>("get_title", json!({})).await.unwrap().data(), "Shopping");
    assert_eq!(tools.invoke::<u8>("width", json!({})).await.unwrap().into_data(), 80);
}

#[tokio::test]
async fn a_plugin_may_be_generic() {
    struct Label<T>(T);
    #[plugin]
    impl<T: AsRef<str> + Send + Sync + 'static> Label<T> {
        /// The label.
        #[tool(read_only)]
        async fn read(&self) -> &str {
            self.0.as_ref()
        }
    }
    assert_eq!(Label("fragile").into_tools().invoke::<String>("read", json!({})).await.unwrap().data(), "fragile");
}
