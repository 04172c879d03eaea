mod catalogue;
mod layer;
mod sites;
mod tools;
mod validity;
