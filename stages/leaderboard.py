"""Render the leaderboard, the HTML report and the tables of the papers."""

from zsd.config.stage_runner import run_stage
from zsd.pipeline.leaderboard import publish_leaderboard

if __name__ == "__main__":
    run_stage(publish_leaderboard)
