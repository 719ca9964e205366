mod conversions;
mod reads;
mod statuses;
mod upstream;
mod writes;
