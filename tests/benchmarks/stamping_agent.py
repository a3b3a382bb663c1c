"""The scriptable agent with one more step, whose words say when they were sent."""

import time

from tests.support.fake_agent import Agent


class StampingAgent(Agent):
    def do_stamp(self, step):
        for number in range(step["stamp"]):
            self.say(f"#{number}@{time.time():.3f};" + ("\n\n" if number % 20 == 19 else " "))
            self.pause(step["pause"])


if __name__ == "__main__":
    StampingAgent([]).serve()
