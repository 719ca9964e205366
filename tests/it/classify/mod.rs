mod conversions;
mod quotes;
mod reads;
mod redirects;
mod statuses;
mod upstream;
mod writes;
