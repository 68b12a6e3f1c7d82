"""The Streamlit dashboard that replays runs."""
