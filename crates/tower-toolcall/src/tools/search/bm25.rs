//! BM25, with its usual constants.

use std::collections::BTreeSet;

use foldhash::HashMap;
use serde_json::Value;

use super::{
    Query, Ranker,
    terms::{sentences, terms},
};
use crate::{Definition, Error};

const K1: f32 = 1.2;
const B: f32 = 0.75;
/// How many times a word counts if it is in the name.
const NAME_WEIGHT: f32 = 3.0;
/// The share of its weight that a sentence keeps, however well the results so far answer it.
const LEAST_WEIGHT: f32 = 0.5;
const MAX_SENTENCES: usize = 16;
/// Parameters that are nested deeper say little about what a function is for.
const MAX_DEPTH: usize = 6;

/// Ranks by the words that a query shares with a function's name, description and parameters. It needs no model.
///
/// English words are stemmed. A query of several sentences may ask for several things, so a sentence weighs less once a
/// result has answered it.
///
/// ```
/// use tower_toolcall::search::Bm25;
/// use tower_toolcall::{Call, Definition, Search, Tool, Tools, serde_json::json};
///
/// # #[tokio::main] async fn main() -> Result<(), tower_toolcall::Error> {
/// let ship = Tool::from_fn(Definition::new("shipParcel", "", json!({})), |_, _| async { Ok(()) });
/// let (tools, search) = (Tools::new().tool(ship), Search::with_ranker(Bm25::new()));
///
/// assert_eq!(search.find(&tools, "shipping parcels", &Call::new(())).await?.len(), 1);
/// assert!(search.find(&tools, "post a package", &Call::new(())).await?.is_empty(), "it knows no synonyms");
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Bm25;

impl Bm25 {
    /// Makes the ranker, which has no settings.
    pub fn new() -> Self {
        Self
    }
}

impl Ranker for Bm25 {
    type Index = Bm25Index;

    async fn index(&self, functions: &[Definition]) -> Result<Bm25Index, Error> {
        let functions = functions.to_vec();
        tokio::task::spawn_blocking(move || Bm25Index::of(&functions)).await.map_err(Error::internal)
    }

    async fn rank(&self, index: &Bm25Index, query: Query<'_>) -> Result<Vec<usize>, Error> {
        let scorer = Scorer::new(index, query.candidates);
        let scores = sentences(query.text, MAX_SENTENCES).map(|sentence| scorer.scores(sentence));
        Ok(best_for_all(&Vec::from_iter(scores), query.limit))
    }
}

/// The index that [`Bm25`] builds of one snapshot's functions.
///
/// A ranker of your own can keep one, to rank by words after it has changed the query:
///
/// ```
/// use tower_toolcall::search::{Bm25, Bm25Index, Query, Ranker};
/// use tower_toolcall::{Definition, Error};
///
/// struct Synonyms;
///
/// impl Ranker for Synonyms {
///     type Index = Bm25Index;
///
///     async fn index(&self, functions: &[Definition]) -> Result<Bm25Index, Error> {
///         Bm25::new().index(functions).await
///     }
///
///     async fn rank(&self, index: &Bm25Index, query: Query<'_>) -> Result<Vec<usize>, Error> {
///         let text = query.text.replace("package", "parcel");
///         let mut query = query;
///         query.text = &text;
///         Bm25::new().rank(index, query).await
///     }
/// }
/// ```
pub struct Bm25Index {
    /// For each term, the places of the functions that have it, and how often.
    postings: HashMap<String, Vec<(usize, f32)>>,
    /// How many words each function has.
    lengths: Vec<f32>,
}

opaque_debug!(Bm25Index);

impl Bm25Index {
    fn of(functions: &[Definition]) -> Self {
        let mut index = Self { postings: HashMap::default(), lengths: vec![0.0; functions.len()] };
        for (place, function) in functions.iter().enumerate() {
            index.add(place, function.name(), NAME_WEIGHT);
            index.add(place, function.description(), 1.0);
            describe(function.parameters(), MAX_DEPTH, &mut |text| index.add(place, text, 1.0));
        }
        index
    }

    fn add(&mut self, place: usize, text: &str, weight: f32) {
        for term in terms(text) {
            self.lengths[place] += weight;
            let postings = self.postings.entry(term).or_default();
            match postings.last_mut().filter(|(last, _)| *last == place) {
                Some((_, count)) => *count += weight,
                None => postings.push((place, weight)),
            }
        }
    }
}

/// Gives the name and the description of each parameter in `schema`.
fn describe(schema: &Value, depth: usize, add: &mut impl FnMut(&str)) {
    let Some(depth) = depth.checked_sub(1).filter(|_| schema.is_object()) else { return };
    let members = |key: &str| schema[key].as_object().into_iter().flatten();
    for (name, property) in members("properties") {
        add(name);
        add(property["description"].as_str().unwrap_or_default());
    }
    let branches = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    let named = members("properties").chain(members("$defs")).map(|(_, inner)| inner);
    named.chain(branches).chain([&schema["items"]]).for_each(|inner| describe(inner, depth, add));
}

/// Takes its statistics from the candidates alone, so that a hidden function changes no score.
struct Scorer<'a> {
    index: &'a Bm25Index,
    is_candidate: Vec<bool>,
    count: f32,
    mean_length: f32,
}

impl<'a> Scorer<'a> {
    fn new(index: &'a Bm25Index, candidates: &[usize]) -> Self {
        let (mut is_candidate, count) = (vec![false; index.lengths.len()], candidates.len() as f32);
        candidates.iter().for_each(|place| is_candidate[*place] = true);
        let mean_length = candidates.iter().map(|place| index.lengths[*place]).sum::<f32>() / count;
        Self { index, is_candidate, count, mean_length }
    }

    /// The score of each function for `text`.
    fn scores(&self, text: &str) -> Vec<f32> {
        let mut scores = vec![0.0; self.is_candidate.len()];
        for postings in BTreeSet::from_iter(terms(text)).iter().filter_map(|term| self.index.postings.get(term)) {
            let postings = postings.iter().filter(|(place, _)| self.is_candidate[*place]);
            let having = postings.clone().count() as f32;
            let rarity = ((self.count - having + 0.5) / (having + 0.5)).ln_1p();
            for (place, count) in postings {
                let length = 1.0 - B + B * self.index.lengths[*place] / self.mean_length;
                scores[*place] += rarity * count / (count + K1 * length);
            }
        }
        scores
    }
}

/// Picks one function at a time, given the scores for each sentence, as xQuAD does (Santos, Macdonald and Ounis, 2010).
fn best_for_all(sentences: &[Vec<f32>], limit: usize) -> Vec<usize> {
    let highest: Vec<_> =
        sentences.iter().map(|scores| scores.iter().copied().fold(f32::MIN_POSITIVE, f32::max)).collect();
    let matches = |place: &usize| sentences.iter().any(|scores| scores[*place] > 0.0);
    let mut left: Vec<_> = (0..sentences.first().map_or(0, Vec::len)).filter(matches).collect();
    let (mut unanswered, mut picked) = (vec![1.0; sentences.len()], Vec::new());
    while picked.len() < limit {
        let score = |place: usize| -> f32 {
            let weights = unanswered.iter().map(|unanswered| LEAST_WEIGHT + (1.0 - LEAST_WEIGHT) * unanswered);
            sentences.iter().zip(weights).map(|(scores, weight)| scores[place] * weight).sum()
        };
        // Of equals, the first by name.
        let best = left.iter().map(|place| score(*place)).enumerate().min_by(|(_, a), (_, b)| b.total_cmp(a));
        let Some(place) = best.map(|(at, _)| left.remove(at)) else { break };
        for ((unanswered, scores), highest) in unanswered.iter_mut().zip(sentences).zip(&highest) {
            *unanswered *= 1.0 - scores[place] / highest;
        }
        picked.push(place);
    }
    picked
}
